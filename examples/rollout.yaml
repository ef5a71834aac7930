# Three small simulated clusters, and a Rollout that upgrades one of them first and then the other two.
apiVersion: oakum/v1
kind: Provider
metadata:
  name: lab
spec:
  type: simulated
  zones: [a, b, c]
---
apiVersion: oakum/v1
kind: ClusterClass
metadata:
  name: edge
spec:
  provisioner: kubeadm
  controlPlane:
    machine: {provider: lab}
---
apiVersion: oakum/v1
kind: Cluster
metadata:
  name: basel
  labels: {fleet: edge}
spec: {class: edge, version: 1.35.5}
---
apiVersion: oakum/v1
kind: Cluster
metadata:
  name: bern
  labels: {fleet: edge}
spec: {class: edge, version: 1.35.5}
---
apiVersion: oakum/v1
kind: Cluster
metadata:
  name: chur
  labels: {fleet: edge}
spec: {class: edge, version: 1.35.5}
---
apiVersion: oakum/v1
kind: Rollout
metadata:
  name: autumn
spec:
  selector:
    matchLabels: {fleet: edge}
  version: 1.36.1
  width: [1, 50%]
  soak: 10s
  deadline: 30m
  # Uncomment the next line to start waves only on Tuesday and Wednesday nights.
  # window: {days: [tuesday, wednesday], start: "02:00", duration: 3h, timeZone: Europe/Zurich}
