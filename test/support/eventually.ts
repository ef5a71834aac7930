// Polls until an assertion holds.
import { setTimeout as sleep } from "node:timers/promises";

const MIN_POLL_MS = 100;
const MAX_POLL_MS = 1_000;

/** Repeats `check` until it stops throwing, and resolves to its result. Throws its last error at the deadline. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    const startedAtMs = performance.now();
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadlineMs) throw error;
      // A slow check is followed by as long a pause, so that it does not take the processor from what it waits for.
      const checkMs = performance.now() - startedAtMs;
      await sleep(Math.min(MAX_POLL_MS, Math.max(MIN_POLL_MS, checkMs)));
    }
  }
}
