# PostgreSQL from Debian, with one role that has a password, and one database that the role owns.
apiVersion: oakum/v1
kind: Secret
metadata: {name: postgresql}
spec:
  data: {password: replace-me}
---
apiVersion: oakum/v1
kind: HostProfile
metadata: {name: postgresql}
spec:
  selector:
    matchLabels: {role: database}
  values:
    role: app
    database: app
    maxConnections: 100
  secrets:
    password: {name: postgresql, key: password}

  packages: {postgresql: {}}
  services: {postgresql: {}}

  commands:
    # The guard logs in with the password, so a new password, or one that somebody has changed, is set again.
    role:
      user: postgres
      after: [service postgresql]
      environment: {PGPASSWORD: "{{ secrets.password }}"}
      unless: [psql, --no-password, --host=127.0.0.1, "--username={{ values.role }}", --dbname=postgres, --command=]
      run: [psql, --set=ON_ERROR_STOP=1, "--set=role={{ values.role }}"]
      # psql quotes its own variables, so any name and any password stay text.
      input: |
        \getenv password PGPASSWORD
        SET log_min_error_statement = panic;
        SELECT format('CREATE ROLE %I', :'role') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'role') \gexec
        ALTER ROLE :"role" LOGIN PASSWORD :'password';

    database:
      user: postgres
      after: [command role]
      unless: [psql, "--dbname={{ values.database }}", --command=]
      run: [createdb, "--owner={{ values.role }}", --, "{{ values.database }}"]

  files:
    # Debian 12 has PostgreSQL 15, and Debian 13 has 17.
    /etc/postgresql/15/main/conf.d/oakum.conf:
      when: host.facts.osVersion == "12"
      template: &settings |
        max_connections = {{ values.maxConnections }}
        shared_buffers = {{ [host.facts.memoryMib // 4, 1024] | min }}MB
      restart: [postgresql]
    /etc/postgresql/17/main/conf.d/oakum.conf:
      when: host.facts.osVersion == "13"
      template: *settings
      restart: [postgresql]

  probes:
    postgresql: {run: [pg_isready, --quiet]}
