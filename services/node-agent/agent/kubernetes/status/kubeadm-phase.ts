import { readText } from "../../../../../libs/base/files.js";
import { sleep } from "../../../../../libs/base/waiting.js";

/** Each new phase is a report to the hub, so those that pass quickly are better left out. */
const LOOK_EVERY_MS = 1_000;

/** kubeadm starts most lines with their phase, as in `[certs] Generating`. Its warnings have capitals there. */
export function lastPhaseIn(output: string): string {
  const phases = [...output.matchAll(/^\[([a-z][a-z0-9/-]*)\] /gm)];
  return phases.at(-1)?.[1] ?? "";
}

export type PhaseSource = Readonly<{ logPath: string; isRunning(): Promise<boolean> }>;

/** Tells the listener kubeadm's phase at each look until the signal aborts. It is empty while kubeadm does not run. */
export async function followPhase(
  { logPath, isRunning }: PhaseSource,
  listener: (phase: string) => void,
  signal: AbortSignal,
): Promise<void> {
  // The log of the last run stays, so it counts only while kubeadm runs.
  const read = async (): Promise<string> => ((await isRunning()) ? lastPhaseIn((await readText(logPath)) ?? "") : "");
  for (await sleep(LOOK_EVERY_MS, signal); !signal.aborted; await sleep(LOOK_EVERY_MS, signal)) {
    // The phase is only shown, so a failure to read it must not disturb the step.
    const phase = await read().catch(() => "");
    if (!signal.aborted) listener(phase);
  }
}
