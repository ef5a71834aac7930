# An EC2 instance, made by the module in aws/. See docs/how-to/use-an-opentofu-module.md.
# Copy that folder to /etc/oakum/modules/aws on oakum's machine, and replace the key and the ids below with your own.
apiVersion: oakum/v1
kind: Secret
metadata:
  name: aws
spec:
  data:
    id: replace-me
    secret: replace-me-too
---
apiVersion: oakum/v1
kind: Provider
metadata:
  name: ec2
spec:
  type: opentofu
  zones: [us-east-1a, us-east-1b]
  images:
    - { source: ami-0123456789abcdef0, os: debian-12 }
  opentofu:
    module: /etc/oakum/modules/aws
    variables:
      subnets: { us-east-1a: subnet-0aaaaaaaaaaaaaaaa, us-east-1b: subnet-0bbbbbbbbbbbbbbbb }
      security_groups: [sg-0123456789abcdef0]
    environment:
      AWS_REGION: us-east-1
    secretEnvironment:
      AWS_ACCESS_KEY_ID: { name: aws, key: id }
      AWS_SECRET_ACCESS_KEY: { name: aws, key: secret }
---
apiVersion: oakum/v1
kind: Machine
metadata:
  name: web-1
spec:
  provider: ec2
  placement: t3.small
  constraints: { rootDisk: 30GiB }
