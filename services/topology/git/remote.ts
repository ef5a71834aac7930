import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { GitSourceSpec, SecretKey } from "../../../libs/api/index.js";
import { PINNED_SSH_CONFIG } from "../../../libs/base/ssh.js";

/** The environment in which git reaches the remote, when run in `folder`. No credential is in a URL or an argument. */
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
    // A redirect would take the token along.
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
    // The system's settings stay, for a proxy or safe.directory. Those of the account that runs oakum do not.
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
