// A process of its own that runs one command of tofu. It outlives a provisioner that is killed, so that tofu can finish
// and write its state, and it makes sure that tofu has ended by the time that the store records.
//
// Its argument is a KeeperOrder. Any input asks it to interrupt tofu. Descriptor 3 is the lock of the run's folder.
import { spawn } from "node:child_process";
import { rm } from "node:fs/promises";
import { replaceFile } from "../../../../libs/base/files.js";
import type { KeeperOrder } from "./run-folder.js";

const LOCK_DESCRIPTOR = 3;

const { program, args, interruptAtMs, graceMs, exitFile, secretFile } = JSON.parse(
  process.argv[2] ?? "",
) as KeeperOrder;

// A signal to the provisioner's whole cgroup reaches tofu by itself, and a second one would make it exit with no state.
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => undefined);

// tofu leads a group of its own, so that its providers can be killed with it. It holds the lock too, in case this
// process is killed first.
const tofu = spawn(program, args, { detached: true, stdio: ["ignore", "inherit", "inherit", LOCK_DESCRIPTOR] });

function killGroup(): void {
  try {
    if (tofu.pid !== undefined) process.kill(-tofu.pid, "SIGKILL");
  } catch {
    // No process of the group is left.
  }
}

function interruptOnce(): void {
  if (tofu.killed) return;
  tofu.kill("SIGINT");
  setTimeout(killGroup, graceMs);
}

process.stdin.on("data", interruptOnce);
setTimeout(interruptOnce, Math.max(0, interruptAtMs - Date.now()));

const ending = await new Promise<string>((resolve) => {
  tofu.on("exit", (code, signal) => resolve(String(code ?? signal)));
  tofu.on("error", ({ message }) => resolve(message));
});
killGroup();
await rm(secretFile, { force: true });
await replaceFile(exitFile, ending);
process.exit();
