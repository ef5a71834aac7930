import { readText } from "../../../../../libs/base/files.js";
import { sleep } from "../../../../../libs/base/waiting.js";

/** Each new phase causes a report to the hub, so the interval is long enough to miss the phases that pass quickly. */
const POLL_MS = 1_000;

/** kubeadm starts most lines with their phase, as in `[certs] Generating`. Warnings have capitals in the brackets. */
export function lastPhaseIn(output: string): string {
  const phases = [...output.matchAll(/^\[([a-z][a-z0-9/-]*)\] /gm)];
  return phases.at(-1)?.[1] ?? "";
}

export type PhaseSource = Readonly<{ logPath: string; isRunning(): Promise<boolean> }>;

/**
 * Polls kubeadm's phase and passes it to the listener, until the signal aborts. It is empty while kubeadm is not
 * running.
 */
export async function followPhase(
  { logPath, isRunning }: PhaseSource,
  listener: (phase: string) => void,
  signal: AbortSignal,
): Promise<void> {
  // The log of the last run stays on disk, so it counts only while kubeadm is running.
  async function readPhase(): Promise<string> {
    if (!(await isRunning())) return "";
    return lastPhaseIn((await readText(logPath)) ?? "");
  }

  while (true) {
    await sleep(POLL_MS, signal);
    if (signal.aborted) return;
    // The phase is only shown, so a failure to read it must not disturb the step.
    const phase = await readPhase().catch(() => "");
    if (!signal.aborted) listener(phase);
  }
}
