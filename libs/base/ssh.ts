/**
 * An ssh config for a working folder that has the files `key` and `known_hosts`. It ignores the machine's own SSH
 * set-up.
 */
export const PINNED_SSH_CONFIG = `Host *
  BatchMode yes
  ConnectTimeout 10
  ServerAliveInterval 15
  IdentityFile key
  IdentitiesOnly yes
  IdentityAgent none
  StrictHostKeyChecking yes
  UserKnownHostsFile known_hosts
  GlobalKnownHostsFile none
  UpdateHostKeys no
  LogLevel ERROR
`;

/** If ssh gave up because a host showed a key that is not pinned, this returns that host's alias. */
export function refusedHostIn(stderr: string): string | undefined {
  return /[Hh]ost key (?:is known )?for (\w+)/.exec(stderr)?.[1];
}
