# The three services as three processes on one Postgres server. See docs/running.md.
name: oakum

x-oakum: &oakum
  build: .
  image: oakum
  init: true
  environment:
    OAKUM_DATABASE_URL: postgres://oakum:${OAKUM_POSTGRES_PASSWORD:-oakum}@postgres:5432/oakum
    OAKUM_DATA_DIR: /var/lib/oakum
    OAKUM_MASTER_KEY_FILE: /var/lib/oakum/master.key
  volumes:
    - oakum:/var/lib/oakum

x-service: &service
  <<: *oakum
  restart: unless-stopped
  depends_on:
    init: { condition: service_completed_successfully }

services:
  # Publishes no port: only the services reach it.
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: oakum
      POSTGRES_PASSWORD: ${OAKUM_POSTGRES_PASSWORD:-oakum}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=oakum]
      interval: 2s
      retries: 30

  init:
    <<: *oakum
    command: [init, --address, "127.0.0.1:7443"]
    depends_on:
      postgres: { condition: service_healthy }

  topology:
    <<: *service
    command: [serve, topology, --listen, "0.0.0.0:7443", --advertise, topology]
    ports: ["127.0.0.1:7443:7443"]

  provisioner:
    <<: *service
    command: [serve, provisioner, --listen, "0.0.0.0:7453", --advertise, provisioner]
    ports: ["127.0.0.1:7453:7453"]

  node-agent:
    <<: *service
    command: [serve, node-agent, --listen, "0.0.0.0:7463", --listen-public, "0.0.0.0:7464", --advertise, node-agent]
    ports: ["127.0.0.1:7463:7463", "127.0.0.1:7464:7464"]

volumes:
  oakum:
  postgres:
