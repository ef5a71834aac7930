# Runs Postgres, the three services, tracing, and two hosts that enrol by themselves.
# See docs/how-to/run-with-docker-compose.md.
name: oakum

x-build: &build
  context: .
  args:
    NODE_IMAGE: ${OAKUM_NODE_IMAGE:-node:24-bookworm-slim}
    DEBIAN_IMAGE: ${OAKUM_DEBIAN_IMAGE:-debian:bookworm-slim}
    COLLECTOR_IMAGE: ${OAKUM_COLLECTOR_IMAGE:-otel/opentelemetry-collector:0.135.0}

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 5s
  timeout: 15s
  start_period: 2m

x-oakum: &oakum
  <<: *confined
  build: { <<: *build, target: oakum }
  init: true

x-installation: &installation
  OAKUM_DATABASE_URL: postgres://oakum@postgres:5432/oakum
  PGPASSFILE: /var/lib/oakum/password/pgpass
  OAKUM_MASTER_KEY_FILE: /var/lib/oakum/master-key/master.key

x-service: &service
  <<: *oakum
  restart: unless-stopped
  environment:
    <<: *installation
    OAKUM_DATA_DIR: /var/lib/oakum/data
    OAKUM_CONFIG: /var/lib/oakum/client/client.yaml
    OAKUM_LOG_LEVEL: ${OAKUM_LOG_LEVEL:-info}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  depends_on:
    init: { condition: service_completed_successfully }
    collector: { condition: service_started }

x-host: &host
  build: { <<: *build, target: host }
  init: true
  command:
    - sh
    - /opt/oakum/services/compose/run-host.sh
    - node-agent:${OAKUM_HUB_PORT:-7463}
    - node-agent:${OAKUM_PUBLIC_HUB_PORT:-7464}
    - /var/lib/oakum/invitations
  # The agent needs this capability to run nft. It affects only the container's own network namespace.
  cap_add: [NET_ADMIN]
  # The agent exits when it upgrades itself, and relies on being started again.
  restart: unless-stopped
  # When it is stopped, the agent first lets a running dpkg finish.
  stop_grace_period: 5m
  healthcheck:
    <<: *check
    test: [CMD, test, -f, /var/lib/oakum-agent/identity.json]
  depends_on:
    invite: { condition: service_completed_successfully }

services:
  password:
    <<: *oakum
    command: [sh, /opt/oakum/services/compose/make-password.sh, /var/lib/oakum/password]
    volumes:
      - password:/var/lib/oakum/password

  postgres:
    <<: *confined
    image: ${OAKUM_POSTGRES_IMAGE:-postgres:15}
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: oakum
      POSTGRES_PASSWORD_FILE: /var/lib/oakum/password/password
    volumes:
      - password:/var/lib/oakum/password:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      # The check uses TCP, because the temporary server that initialises a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=oakum]
    depends_on:
      password: { condition: service_completed_successfully }

  init:
    <<: *oakum
    command: [oakum, init, --data-dir, /var/lib/oakum/client, --address, "127.0.0.1:${OAKUM_TOPOLOGY_PORT:-7443}"]
    environment: *installation
    volumes:
      - password:/var/lib/oakum/password:ro
      - master-key:/var/lib/oakum/master-key
      - client:/var/lib/oakum/client
    depends_on:
      postgres: { condition: service_healthy }

  # Each service uses the same port inside and outside its container, so that one client.yaml works in both places.
  topology:
    <<: *service
    command: [oakum, serve, topology, --advertise, topology, --listen, "0.0.0.0:${OAKUM_TOPOLOGY_PORT:-7443}"]
    ports:
      - 127.0.0.1:${OAKUM_TOPOLOGY_PORT:-7443}:${OAKUM_TOPOLOGY_PORT:-7443}
    volumes:
      - password:/var/lib/oakum/password:ro
      - master-key:/var/lib/oakum/master-key:ro
      - client:/var/lib/oakum/client:ro
      - topology:/var/lib/oakum/data
    healthcheck:
      <<: *check
      test: [CMD, oakum, health, "127.0.0.1:${OAKUM_TOPOLOGY_PORT:-7443}"]

  provisioner:
    <<: *service
    command: [oakum, serve, provisioner, --advertise, provisioner, --listen, "0.0.0.0:${OAKUM_PROVISIONER_PORT:-7453}"]
    ports:
      - 127.0.0.1:${OAKUM_PROVISIONER_PORT:-7453}:${OAKUM_PROVISIONER_PORT:-7453}
    volumes:
      - password:/var/lib/oakum/password:ro
      - master-key:/var/lib/oakum/master-key:ro
      - client:/var/lib/oakum/client:ro
      - provisioner:/var/lib/oakum/data
    healthcheck:
      <<: *check
      test: [CMD, oakum, health, "127.0.0.1:${OAKUM_PROVISIONER_PORT:-7453}"]

  node-agent:
    <<: *service
    command:
      - oakum
      - serve
      - node-agent
      - --advertise
      - node-agent
      - --listen
      - 0.0.0.0:${OAKUM_HUB_PORT:-7463}
      - --listen-public
      - 0.0.0.0:${OAKUM_PUBLIC_HUB_PORT:-7464}
    networks: { default: {}, hosts: {} }
    ports:
      - 127.0.0.1:${OAKUM_HUB_PORT:-7463}:${OAKUM_HUB_PORT:-7463}
      - 127.0.0.1:${OAKUM_PUBLIC_HUB_PORT:-7464}:${OAKUM_PUBLIC_HUB_PORT:-7464}
    volumes:
      - password:/var/lib/oakum/password:ro
      - master-key:/var/lib/oakum/master-key:ro
      - client:/var/lib/oakum/client:ro
      - node-agent:/var/lib/oakum/data
    healthcheck:
      <<: *check
      test: [CMD, oakum, health, "127.0.0.1:${OAKUM_HUB_PORT:-7463}"]

  collector:
    <<: *confined
    build: { <<: *build, target: collector }
    restart: unless-stopped
    ports:
      - 127.0.0.1:${OAKUM_OTLP_PORT:-4318}:4318
    healthcheck:
      <<: *check
      test: [CMD, /busybox, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:13133/"]
    depends_on:
      jaeger: { condition: service_started }

  jaeger:
    <<: *confined
    image: ${OAKUM_JAEGER_IMAGE:-jaegertracing/jaeger:2.10.0}
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports:
      - 127.0.0.1:${OAKUM_JAEGER_PORT:-16686}:16686
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:16686/api/services"]

  invite:
    <<: *oakum
    command:
      - sh
      - /opt/oakum/services/compose/invite-hosts.sh
      - topology:${OAKUM_TOPOLOGY_PORT:-7443}
      - /var/lib/oakum/invitations
      - host-1
      - host-2
    environment:
      OAKUM_CONFIG: /var/lib/oakum/client/client.yaml
    volumes:
      - client:/var/lib/oakum/client:ro
      - invitations:/var/lib/oakum/invitations
    depends_on:
      topology: { condition: service_healthy }
      node-agent: { condition: service_healthy }

  # Each host has a fixed MAC address. A container engine may otherwise assign a new one at each start, and the hub
  # would then mistake the agent for a clone of the original host.
  host-1:
    <<: *host
    hostname: host-1
    networks:
      hosts: { mac_address: "02:6f:61:6b:00:01" }
    volumes:
      - invitations:/var/lib/oakum/invitations:ro
      - host-1:/var/lib/oakum-agent

  host-2:
    <<: *host
    hostname: host-2
    networks:
      hosts: { mac_address: "02:6f:61:6b:00:02" }
    volumes:
      - invitations:/var/lib/oakum/invitations:ro
      - host-2:/var/lib/oakum-agent

networks:
  # The hub is the only one of oakum's services that the hosts can reach on this network.
  hosts:

volumes:
  password:
  master-key:
  client:
  invitations:
  postgres:
  topology:
  provisioner:
  node-agent:
  host-1:
  host-2:
