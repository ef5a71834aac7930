# Three servers that you already have. Oakum enrols them over SSH, and uses two of them for a web site.
# Fill in your own addresses, host keys and private key. The servers must be able to reach oakum's hub.
apiVersion: oakum/v1
kind: Secret
metadata:
  name: ssh
spec:
  data:
    key: |
      Replace this with a private key that has no passphrase.
---
apiVersion: oakum/v1
kind: Provider
metadata:
  name: rack
spec:
  type: static
  static:
    ssh:
      user: admin # This user must be able to run sudo without a password.
      key: {name: ssh, key: key}
    # Each hostKey is the content of that server's /etc/ssh/ssh_host_ed25519_key.pub.
    hosts:
      server-1:
        address: 192.0.2.11
        hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB
        labels: {role: web, zone: left}
      server-2:
        address: 192.0.2.12
        hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAC
        labels: {role: web, zone: right}
      server-3:
        address: 192.0.2.13
        hostKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAD
        labels: {role: web, zone: right}
---
apiVersion: oakum/v1
kind: HostProfile
metadata:
  name: site
spec:
  packages:
    nginx-light: {}
  files:
    /var/www/html/index.html:
      content: "Managed by oakum\n"
  services:
    nginx: {state: running}
  firewall:
    allow:
      ssh: {ports: [22]}
---
apiVersion: oakum/v1
kind: ClusterClass
metadata:
  name: metal
spec:
  provisioner: plain
  workers:
    deployments:
      - name: server
        machine:
          provider: rack
          hostSelector: {matchLabels: {role: web}}
        profiles: [site]
---
apiVersion: oakum/v1
kind: Cluster
metadata:
  name: site
spec:
  class: metal
  workers:
    deployments:
      - {name: web, class: server, replicas: 2}
  ingresses:
    - name: http
      address: 192.0.2.100 # An unused address in the servers' network.
      port: 8080
      targetPort: 80
      groups: [web]
      healthCheckPath: /
