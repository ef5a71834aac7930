# Prometheus's node_exporter, from the archive that its makers publish. To upgrade, change the version and the digests.
apiVersion: oakum/v1
kind: HostProfile
metadata: {name: node-exporter}
spec:
  selector: {}
  values:
    exporterVersion: 1.8.2
    exporterMirror: https://github.com/prometheus/node_exporter/releases/download
    exporterDigests:
      amd64: 6809dd0b3ec45fd6e992c19071d6b5253aed3ead7bf0686885a51d85c6643c66
      arm64: 627382b9723c642411c33f48861134ebe893e70a63bcc8b3fc0619cd0bfac4be
    exporterFlags: [--collector.textfile.directory=/var/lib/node_exporter]

  packages: {ca-certificates: {}}
  users:
    node_exporter: {system: true}
  directories:
    /var/lib/node_exporter: {owner: node_exporter, mode: "0755"}

  downloads:
    /opt/node_exporter:
      url: "{{ values.exporterMirror }}/v{{ values.exporterVersion }}/node_exporter-{{ values.exporterVersion }}.linux-{{ host.facts.architecture }}.tar.gz"
      sha256: "{{ values.exporterDigests[host.facts.architecture] }}"
      unpack: true
      stripComponents: 1
      restart: [node_exporter]
  links:
    /usr/local/bin/node_exporter: {target: /opt/node_exporter/node_exporter}

  files:
    /etc/systemd/system/node_exporter.service:
      template: |
        [Unit]
        Description=Prometheus node_exporter
        After=network.target

        [Service]
        User=node_exporter
        ExecStart=/opt/node_exporter/node_exporter {{ values.exporterFlags | map("quote") | join(" ") }}
        Restart=on-failure
        NoNewPrivileges=yes

        [Install]
        WantedBy=multi-user.target
      restart: [node_exporter]

  services:
    node_exporter: {after: [user node_exporter]}
  probes:
    node-exporter: {http: {port: 9100, path: /metrics}}
