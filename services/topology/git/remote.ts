import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { GitSourceSpec, SecretKey } from "../../../libs/api/index.js";
import { PINNED_SSH_CONFIG } from "../../../libs/base/ssh.js";

/**
 * Returns the environment with which git reaches the remote, and writes the files that it needs into `folder`, where
 * git must then run. Credentials stay out of URLs and arguments, which other users of the machine can see.
 */
export async function remoteEnvironment(
  { ssh, https, committer }: GitSourceSpec,
  folder: string,
  secret: (key: SecretKey) => Promise<string>,
): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  const settings: Record<string, string> = {
    "credential.helper": "",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
    // A redirect would send the token to another server.
    "http.followRedirects": "false",
  };
  if (ssh?.key) {
    files.config = `${PINNED_SSH_CONFIG}  HostKeyAlias remote\n`;
    files.known_hosts = ssh.hostKeys.map((key) => `remote ${key}\n`).join("");
    files.key = `${(await secret(ssh.key)).trim()}\n`;
  }
  if (https?.ca) files["ca.crt"] = https.ca;
  if (https?.token) {
    const pair = `${https.username}:${(await secret(https.token)).trim()}`;
    settings["http.extraHeader"] = `Authorization: Basic ${Buffer.from(pair).toString("base64")}`;
  }
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text, { mode: 0o600 });

  const { name = "", email = "" } = committer ?? {};
  return {
    // The system's git settings apply, for a proxy or safe.directory. The settings of oakum's own account do not.
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_ALLOW_PROTOCOL: "file:ssh:https",
    GIT_TERMINAL_PROMPT: "0",
    GIT_ASKPASS: "",
    GIT_SSH_COMMAND: "ssh -F config",
    GIT_INDEX_FILE: join(folder, "index"),
    ...(https?.ca && { GIT_SSL_CAINFO: join(folder, "ca.crt") }),
    GIT_AUTHOR_NAME: name,
    GIT_AUTHOR_EMAIL: email,
    GIT_COMMITTER_NAME: name,
    GIT_COMMITTER_EMAIL: email,
    GIT_CONFIG_COUNT: String(Object.keys(settings).length),
    ...Object.fromEntries(
      Object.entries(settings).flatMap(([key, value], at) => [
        [`GIT_CONFIG_KEY_${at}`, key],
        [`GIT_CONFIG_VALUE_${at}`, value],
      ]),
    ),
  };
}
