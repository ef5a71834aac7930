import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { codeOf } from "./errors.js";
import { tryRun } from "./programs.js";
import { sleep } from "./waiting.js";

/** The flag with which `open` takes a lock on macOS and the BSDs. Node has no constant for it. */
const BSD_O_EXLOCK = 0x20;
/** What flock(1) is told to exit with if another process holds the lock. */
const HELD_EXIT_CODE = 75;
const RETRY_EVERY_MS = 250;

/**
 * Takes an exclusive lock, or resolves to undefined if it is held. Closing the handle releases it,
 * and so does the death of this process, so a lock is never stale.
 */
export async function tryLock(path: string): Promise<FileHandle | undefined> {
  const flags = constants.O_RDWR | constants.O_CREAT;
  if (process.platform !== "linux") {
    return open(path, flags | BSD_O_EXLOCK | constants.O_NONBLOCK, 0o600).catch((error: unknown) => {
      if (codeOf(error) === "EAGAIN") return undefined;
      throw error;
    });
  }
  const file = await open(path, flags, 0o600);
  // The lock belongs to the open file, which outlives the short run of flock(1).
  const { code, stderr } = await tryRun(["flock", "--nonblock", `--conflict-exit-code=${HELD_EXIT_CODE}`, "3"], {
    descriptors: [file.fd],
  });
  if (code === 0) return file;
  await file.close();
  if (code !== HELD_EXIT_CODE) throw new Error(`cannot lock ${path}: ${stderr.trim()}`);
  return undefined;
}

/** Waits for the lock, runs `work`, and releases the lock. The signal ends only the waiting. */
export async function withLock<T>(path: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  for (;;) {
    signal?.throwIfAborted();
    const lock = await tryLock(path);
    if (lock) return work().finally(() => lock.close());
    await sleep(RETRY_EVERY_MS, signal);
  }
}
