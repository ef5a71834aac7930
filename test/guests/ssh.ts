// Runs commands in a guest whose network lies in another namespace than the test's.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { tryRun } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { scratch } from "../support/scratch.js";

/** How long a test waits for anything that happens under emulation. */
export const EMULATION_TIMEOUT_MS = 1_200_000;

export class GuestShell {
  #options;
  #login;
  #forwarders = [];

  /** `pid` is a process in the network namespace from which `address` and `port` lead to the guest's sshd. */
  constructor({ pid, address, port = 22, user = "root", key }) {
    const settings = [
      `ProxyCommand=nsenter --target=${pid} --net nc ${address} ${port}`,
      "BatchMode=yes",
      "ConnectTimeout=60",
      "StrictHostKeyChecking=no",
      "UserKnownHostsFile=/dev/null",
      "LogLevel=error",
      // A login takes seconds under emulation, so commands share one connection until the guest stops answering.
      "ControlMaster=auto",
      `ControlPath=${join(scratch(), "ssh")}`,
      "ControlPersist=120",
      "ServerAliveInterval=20",
    ];
    this.#options = ["-F", "/dev/null", "-i", key, ...settings.flatMap((setting) => ["-o", setting])];
    this.#login = `${user}@guest`;
  }

  /** Runs a script as root. Resolves to `{ code, stdout, stderr }`. */
  try(script) {
    const shell = `${this.#login.startsWith("root@") ? "" : "sudo "}bash -euo pipefail`;
    // bash reads the braces to their end before it runs anything, so no program can swallow the rest of the script.
    return tryRun(["ssh", ...this.#options, this.#login, shell], { input: `{\n${script}\n}\n` });
  }

  /** Runs a script that must succeed. Resolves to its trimmed output. */
  async sh(script) {
    const { code, stdout, stderr } = await this.try(script);
    assert.equal(code, 0, `${script}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  waitForLogin() {
    return eventually(() => this.sh("true"), EMULATION_TIMEOUT_MS);
  }

  /** Forwards ports until `close`. The flags are ssh's own `-L` and `-R`. */
  forward(...flags) {
    const args = ["-S", "none", ...this.#options, "-N", "-o", "ExitOnForwardFailure=yes", ...flags, this.#login];
    this.#forwarders.push(spawn("ssh", args, { stdio: "ignore" }));
  }

  close() {
    for (const forwarder of this.#forwarders) forwarder.kill();
  }
}
