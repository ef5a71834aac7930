import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SshLogin, StaticHost } from "../../../../libs/api/index.js";
import { parseAddress } from "../../../../libs/base/address.js";
import { withScratch } from "../../../../libs/base/files.js";
import { findProgram, lastLines, tryRun } from "../../../../libs/base/programs.js";
import { PINNED_SSH_CONFIG, refusedHostIn } from "../../../../libs/base/ssh.js";

/** Admission has checked that the address and the user hold nothing that ssh's config would read. */
function section(alias: string, address: string, user: string): string {
  const { host, port } = parseAddress(address);
  return `Host ${alias}\n  HostName ${host}\n  Port ${port}\n  User ${user}\n  HostKeyAlias ${alias}\n`;
}

/** Runs a script as root through OpenSSH. It travels on standard input, so no process list shows it. */
export async function runOverSsh(
  { user, sudo, bastion }: SshLogin,
  privateKey: string,
  host: StaticHost,
  script: string,
  signal: AbortSignal,
): Promise<void> {
  if (!findProgram("ssh")) throw new Error("ssh is not installed on the provisioner's machine; install openssh-client");
  const jump = bastion ? `  ProxyJump bastion\n${section("bastion", bastion.address, bastion.user)}` : "";
  const files = {
    config: section("target", host.address, user) + jump + PINNED_SSH_CONFIG,
    known_hosts: `target ${host.hostKey}\n${bastion ? `bastion ${bastion.hostKey}\n` : ""}`,
    key: `${privateKey.trim()}\n`,
  };
  await withScratch(async (cwd) => {
    for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text, { mode: 0o600 });
    const shell = [...(sudo ? ["sudo", "-n"] : []), "sh", "-s"];
    // The braces make sh read all of it first, so that no program in it takes the rest as its own input.
    const input = `{ ${script}\n} </dev/null\n`;
    const { code, stderr } = await tryRun(["ssh", "-F", "config", "target", ...shell], {
      cwd,
      input,
      signal,
      maxOutputBytes: 65_536,
    });
    if (code === 0) return;
    const changed = refusedHostIn(stderr);
    if (changed === undefined) throw new Error(lastLines(stderr, 3) || `ssh exited with ${code}`);
    const address = changed === "bastion" ? bastion?.address : host.address;
    throw new Error(
      `${address} shows another host key than its hostKey, so nothing was sent; if it was reinstalled, pin the new one`,
    );
  });
}
