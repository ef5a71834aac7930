# An SSH server that lets in only the members of one group, and only with keys.
# Replace the key before you apply this, or nobody can log in.
apiVersion: oakum/v1
kind: HostProfile
metadata: {name: hardened-sshd}
spec:
  selector:
    matchLabels: {ssh: hardened}
  values:
    sshGroups: [ssh-users]
    sshForwarding: false
    sshMaxAuthTries: 3

  packages: {openssh-server: {}, sudo: {}}
  groups:
    ssh-users: {system: true}
  users:
    admin:
      groups: [ssh-users]
      sudo: true
      sshKeys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl replace-me

  files:
    # sshd takes the first value that it reads, so this file comes before those of cloud-init and of the distribution.
    /etc/ssh/sshd_config.d/00-hardening.conf:
      template: |
        AllowGroups {{ values.sshGroups | join(" ") }}
        AuthenticationMethods publickey
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        PermitRootLogin no
        MaxAuthTries {{ values.sshMaxAuthTries }}
        LoginGraceTime 30
        DisableForwarding {{ "no" if values.sshForwarding else "yes" }}
        Banner /etc/issue.net
        LogLevel VERBOSE
      # The door closes only once the administrator's key is in place.
      after: [user admin]
      reload: [ssh]
    /etc/ssh/sshd_config:
      mode: "0600"
      lines:
        x11: {content: X11Forwarding no, match: "^#?X11Forwarding ", insertBefore: "^Match "}
      reload: [ssh]
    /etc/issue.net:
      template: "{{ host.name }} is for authorised users only.\n"
    /etc/ssh/ssh_host_ed25519_key: {mode: "0600", owner: root, group: root}

  commands:
    strong-moduli:
      # Diffie-Hellman groups of fewer than 3,072 bits are removed.
      unless: [awk, "!/^#/ && $5 < 3071 { exit 1 }", /etc/ssh/moduli]
      run: [sed, --in-place, -E, "/^([0-9]+ ){4}(1023|1535|2047) /d", /etc/ssh/moduli]

  services: {ssh: {}}
  probes:
    ssh: {tcp: {port: 22}}
