ARG NODE_IMAGE=node:20-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /opt/oakum
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM ${NODE_IMAGE}
COPY --from=build /opt/oakum /opt/oakum
RUN ln -s /opt/oakum/dist/cli/main.js /usr/local/bin/oakum && install -d -o node -g node -m 0700 /var/lib/oakum
USER node
ENTRYPOINT ["oakum"]
