# Oakum sets these for each machine.

variable "machine_uid" {
  type = string
}

variable "name" {
  type = string
}

variable "user_data" {
  type      = string
  sensitive = true
}

variable "tags" {
  type = map(string)
}

variable "zone" {
  type = string

  validation {
    condition     = can(var.subnets[var.zone])
    error_message = "List the Provider's zones, and give each a subnet in its variable subnets."
  }
}

variable "image" {
  type = string
}

variable "root_disk_gib" {
  type    = number
  default = 20
}

# EC2 has instance types, so this module declares neither cores nor memory_mib, and oakum refuses a machine that sets them.
variable "placement" {
  description = "The instance type of one machine or group, in place of instance_type."
  type        = string
  default     = null
}

# The Provider's variables set these.

variable "subnets" {
  description = "The id of a subnet for each zone."
  type        = map(string)
}

variable "security_groups" {
  description = "The ids of the instances' security groups. They must allow connections out to oakum's hub."
  type        = list(string)
}

variable "instance_type" {
  type    = string
  default = "t3.medium"
}
