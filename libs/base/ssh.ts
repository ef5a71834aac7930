/** For a folder with the files `key` and `known_hosts`. Nothing of the machine's own SSH set-up counts. */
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

/** The alias of the host that showed a key that is not pinned, if that is why ssh gave up. */
export function refusedHostIn(stderr: string): string | undefined {
  return /[Hh]ost key (?:is known )?for (\w+)/.exec(stderr)?.[1];
}
