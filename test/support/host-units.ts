// Helpers for tests whose profiles bring systemd units of their own.
import assert from "node:assert/strict";
import { localCommands } from "./lab.js";
import { profile } from "./manifests.js";

export const WANTED = "[Install]\nWantedBy=multi-user.target\n";

export const unitPath = (name) => `/etc/systemd/system/${name.includes(".") ? name : `${name}.service`}`;

/** Returns the `files` entry of a service's unit. `service` and `head` are the lines of [Service] and of [Unit]. */
export function serviceFile(name, service, { head = "", install = WANTED, ...entry } = {}) {
  return { [unitPath(name)]: { content: `[Unit]\n${head}\n[Service]\n${service}\n${install}`, ...entry } };
}

/** Like `localCommands`, with `fails`, which expects an apply to exit with 1 and resolves to its errors. */
export function localRuns(host) {
  const local = localCommands(host);
  async function fails(spec) {
    const { code, stderr } = await local.run("apply", profile(spec));
    assert.equal(code, 1, stderr);
    return stderr;
  }
  return { ...local, fails };
}
