# One machine of oakum as an EC2 instance. Oakum applies this module once for each machine, each time with a new state.
# The region and the credentials come from the Provider's environment. See docs/reference/opentofu.md.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

provider "aws" {
  # These are set in the call that launches the instance, so even an apply that is killed leaves nothing untagged.
  default_tags {
    tags = merge(var.tags, { Name = var.name })
  }
}

resource "aws_instance" "machine" {
  ami                    = var.image
  instance_type          = coalesce(var.placement, var.instance_type)
  subnet_id              = var.subnets[var.zone]
  vpc_security_group_ids = var.security_groups
  user_data              = var.user_data

  root_block_device {
    volume_size = var.root_disk_gib
    encrypted   = true
  }

  # The user data holds a join token. With one hop, pods that have a network of their own cannot read it.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

output "id" {
  value = aws_instance.machine.id
}

output "addresses" {
  value = [aws_instance.machine.private_ip]
}

output "provider_id" {
  value = "aws:///${aws_instance.machine.availability_zone}/${aws_instance.machine.id}"
}
