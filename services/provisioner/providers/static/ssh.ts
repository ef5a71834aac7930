import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SshLogin, StaticHost } from "../../../../libs/api/index.js";
import { parseAddress } from "../../../../libs/base/address.js";
import { withScratch } from "../../../../libs/base/files.js";
import { findProgram, lastLines, tryRun } from "../../../../libs/base/programs.js";
import { PINNED_SSH_CONFIG, refusedHostIn } from "../../../../libs/base/ssh.js";

const MAX_OUTPUT_BYTES = 65_536;

/** Admission has checked that the address and the user hold nothing that ssh's config would read. */
function hostSection(alias: string, address: string, user: string): string {
  const { host, port } = parseAddress(address);
  return `Host ${alias}\n  HostName ${host}\n  Port ${port}\n  User ${user}\n  HostKeyAlias ${alias}\n`;
}

/** Returns the files of ssh's working folder. Its config calls the host `target`, and the jump host `bastion`. */
function sshFiles({ user, bastion }: SshLogin, privateKey: string, host: StaticHost): Record<string, string> {
  let config = hostSection("target", host.address, user);
  let knownHosts = `target ${host.hostKey}\n`;
  if (bastion) {
    config += `  ProxyJump bastion\n${hostSection("bastion", bastion.address, bastion.user)}`;
    knownHosts += `bastion ${bastion.hostKey}\n`;
  }
  return { config: config + PINNED_SSH_CONFIG, known_hosts: knownHosts, key: `${privateKey.trim()}\n` };
}

/** Runs a script as root through OpenSSH. The script travels on standard input, so no list of processes shows it. */
export async function runOverSsh(
  login: SshLogin,
  privateKey: string,
  host: StaticHost,
  script: string,
  signal: AbortSignal,
): Promise<void> {
  if (!findProgram("ssh")) throw new Error("ssh is not installed on the provisioner's machine; install openssh-client");
  const files = sshFiles(login, privateKey, host);
  await withScratch(async (cwd) => {
    for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text, { mode: 0o600 });
    const shell = login.sudo ? ["sudo", "-n", "sh", "-s"] : ["sh", "-s"];
    // The braces make sh read the whole script first, so that no program in it takes the rest as its own input.
    const input = `{ ${script}\n} </dev/null\n`;
    const { code, stderr } = await tryRun(["ssh", "-F", "config", "target", ...shell], {
      cwd,
      input,
      signal,
      maxOutputBytes: MAX_OUTPUT_BYTES,
    });
    if (code === 0) return;

    const refusedAlias = refusedHostIn(stderr);
    if (refusedAlias === undefined) throw new Error(lastLines(stderr, 3) || `ssh exited with ${code}`);
    const address = refusedAlias === "bastion" ? login.bastion?.address : host.address;
    throw new Error(
      `${address} shows another host key than its hostKey, so nothing was sent; if it was reinstalled, pin the new one`,
    );
  });
}
