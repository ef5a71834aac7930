// Profiles with units of their own, and `oakum host apply` with the times that a user gets.
import assert from "node:assert/strict";
import { localCommands } from "./lab.js";
import { profile } from "./manifests.js";

export const WANTED = "[Install]\nWantedBy=multi-user.target\n";

export const unitPath = (name) => `/etc/systemd/system/${name.includes(".") ? name : `${name}.service`}`;

/** The `files` entry of a service's unit. */
export function serviceFile(name, service, { head = "", install = WANTED, ...entry } = {}) {
  return { [unitPath(name)]: { content: `[Unit]\n${head}\n[Service]\n${service}\n${install}`, ...entry } };
}

/** As `localCommands`, and `fails` resolves to what an apply that exits with 1 has printed. */
export function localRuns(host) {
  const local = localCommands(host);
  async function fails(spec) {
    const { code, stderr } = await local.run("apply", profile(spec));
    assert.equal(code, 1, stderr);
    return stderr;
  }
  return { ...local, fails };
}
