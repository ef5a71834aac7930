// The program that runs a lab's hosts, so that they outlive oakum. It is process 1 of its own PID,
// mount and network namespaces: when it ends, every host, mount and link ends with it.
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { messageOf } from "../../../../libs/base/errors.js";
import { tryLock } from "../../../../libs/base/file-lock.js";
import { run } from "../../../../libs/base/programs.js";
import { pollUntil, sleep, stopper } from "../../../../libs/base/waiting.js";
import { cgroupsFor, enterRootCgroup, removeCgroups } from "./cgroups.js";
import { clearContainer, keepContainer } from "./container.js";
import { Lab } from "./lab.js";
import { connectLab, disconnectLab } from "./network.js";

const POLL_EVERY_MS = 250;
const LOCK_TIMEOUT_MS = 2_000;

const lab = new Lab(process.argv[2] ?? "");
const chosenPrefix = process.argv[3] || undefined;
/** The function that halts each running host, by the host's id. */
const running = new Map<string, () => Promise<void>>();
const stopping = stopper();
// Process 1 ignores every signal that it has no handler for.
process.on("SIGTERM", () => stopping.abort());

/** Boots a host that is wanted, and removes one that no longer is. */
async function converge(id: string): Promise<void> {
  const host = await lab.host(id);
  if (host === undefined) {
    await running.get(id)?.();
    await clearContainer(lab, id);
    await rm(lab.hostPath(id), { recursive: true, force: true });
  } else if (!running.has(id)) {
    const halting = stopper();
    const keeping = keepContainer(lab, id, host, halting.signal);
    running.set(id, async () => {
      halting.abort();
      await keeping;
      await removeCgroups(cgroupsFor(id));
      running.delete(id);
    });
  }
}

/** Standard error goes to the lab's keeper.log, which the provisioner quotes in its own errors. */
function report(error: unknown): void {
  console.error(messageOf(error));
}

async function setUp(): Promise<void> {
  await enterRootCgroup();
  await mkdir("/run/systemd", { recursive: true });
  await run(["mount", "-t", "tmpfs", "tmpfs", "/run/systemd"]);
  await connectLab(lab, chosenPrefix);
  await writeFile(lab.path("up"), "");
}

async function keepHosts(): Promise<void> {
  while (existsSync(lab.path("wanted")) && !stopping.signal.aborted) {
    const ids = await lab.hostIds();
    await Promise.all(ids.map((id) => converge(id).catch(report)));
    await sleep(POLL_EVERY_MS, stopping.signal);
  }
}

async function tearDown(): Promise<void> {
  await rm(lab.path("up"), { force: true });
  await Promise.allSettled([...running.values()].map((halt) => halt()));
  await disconnectLab();
}

// The lock is tried for a while, because the provisioner takes it for a moment whenever it looks for a keeper.
let lock: unknown;
const hasLock = await pollUntil(async () => {
  lock = await tryLock(lab.path("keeper.lock"));
  return lock !== undefined;
}, LOCK_TIMEOUT_MS);

if (hasLock) {
  await setUp().then(keepHosts).catch(report);
  await tearDown();
}
// Naming the lock here keeps it from being collected, which would release it.
process.exit(lock ? 0 : 1);
