# The images of docker-compose.yml. The last target, `oakum`, is the default. See docs/reference/compose.md.
ARG NODE_IMAGE=node:24-bookworm-slim
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG COLLECTOR_IMAGE=otel/opentelemetry-collector:0.135.0

FROM ${NODE_IMAGE} AS build
WORKDIR /opt/oakum
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# The checkout may be readable by its owner alone, and the services run as another user.
RUN npm run prepare \
 && node dist/cli/main.js agent-package /opt/oakum-agent.deb \
 && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
 && chmod -R a+rX .

# The collector's own image has no program that could check its health.
FROM ${DEBIAN_IMAGE} AS collector-files
RUN apt-get update && apt-get install --yes --no-install-recommends busybox-static
COPY services/compose/collector.yaml /collector.yaml
RUN chmod 644 /collector.yaml

FROM ${COLLECTOR_IMAGE} AS collector
COPY --from=collector-files /bin/busybox /collector.yaml /
CMD ["--config=/collector.yaml"]

# Debian with the agent's package, and no systemd.
FROM ${DEBIAN_IMAGE} AS host
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates nftables \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/oakum-agent.deb /tmp/
RUN dpkg --install /tmp/oakum-agent.deb && rm /tmp/oakum-agent.deb && install -d -m 0700 /var/lib/oakum-agent
COPY services/compose/run-host.sh /opt/oakum/services/compose/

# The command line and the three services. A GitSource needs git, the static provider ssh, and the hub packs the agent with rpm.
FROM ${NODE_IMAGE} AS oakum
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client rpm \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/oakum /opt/oakum
# A new volume takes the owner and the mode of the folder that it is mounted on.
RUN ln -s /opt/oakum/dist/cli/main.js /usr/local/bin/oakum \
 && install -d -o node -g node -m 0755 /var/lib/oakum /var/lib/oakum/password \
 && install -d -o node -g node -m 0700 \
      /var/lib/oakum/client /var/lib/oakum/data /var/lib/oakum/invitations /var/lib/oakum/master-key
USER node
WORKDIR /opt/oakum
ENTRYPOINT []
CMD ["oakum", "--help"]
