# A Kubernetes cluster on AWS, with load balancers for its API and for its web servers. Put in your own region, subnets
# and image first. The credentials are those of oakum's server, and need the policy in aws-iam-policy.json.
apiVersion: oakum/v1
kind: Provider
metadata:
  name: cloud
spec:
  type: aws
  aws:
    region: eu-central-1
    subnets: [subnet-0123456789abcdef0, subnet-0123456789abcdef1, subnet-0123456789abcdef2]
    tags: {team: shop}
  images:
    - {source: ami-0123456789abcdef0, os: debian-12}
---
apiVersion: oakum/v1
kind: ClusterClass
metadata:
  name: on-aws
spec:
  provisioner: kubeadm
  controlPlane:
    machine:
      provider: cloud
      constraints: {cores: 2, memory: 8GiB}
  workers:
    deployments:
      - name: general
        machine:
          provider: cloud
          placement: m6i.large
          constraints: {rootDisk: 50GiB}
---
apiVersion: oakum/v1
kind: Cluster
metadata:
  name: shop
spec:
  class: on-aws
  version: 1.35.5
  network: {podNetwork: vxlan}
  controlPlane: {replicas: 3}
  workers:
    deployments:
      - {name: web, class: general, replicas: 2}
  ingresses:
    - {name: http, via: provider, port: 80, targetPort: 30080, groups: [web]}
