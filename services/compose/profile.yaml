# A profile to try on the Compose stack's hosts. It has no `services`, as they have no systemd.
apiVersion: oakum/v1
kind: HostProfile
metadata:
  name: hello
spec:
  selector:
    matchLabels: { stack: compose }
  packages:
    hello: {}
  files:
    /etc/motd:
      content: "Managed by oakum\n"
  firewall:
    allow:
      http: { ports: [80] }
