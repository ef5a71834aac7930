// A procedure, such as joining a machine, is a list of steps. Every plan goes through them from the top, and stops at
// the first that is not done. So a step must be able to tell from the facts alone that it is done.
import type { Reference } from "../../../../../libs/api/index.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import type { Facts } from "../facts/facts.js";
import { combine, type Decision, type WaitDetails, wait, wakeAt } from "./decision.js";

/** Whether a step is done, with what is decided for it now: to run an operation, to wait, or nothing more. */
export type Progress = Decision & Readonly<{ isDone: boolean }>;

export const DONE: Progress = { isDone: true };
/** A step that is not done, and reports no wait, because another part of oakum is at work and reports it. */
export const PENDING: Progress = { isDone: false };

export function done(...decisions: readonly Decision[]): Progress {
  return { ...combine(decisions), isDone: true };
}

export function pending(...decisions: readonly Decision[]): Progress {
  return { ...combine(decisions), isDone: false };
}

export function waitFor(subject: Reference, reason: Reason, message: string, details?: WaitDetails): Progress {
  return pending(wait(subject, reason, message, details));
}

/** A step that is done once the time has come. */
export function waitUntil({ nowMs }: Facts, timeMs: number): Progress {
  return nowMs >= timeMs ? DONE : pending(wakeAt(timeMs));
}

/** Adds decisions to a step, whether or not it is done. */
export function along(progress: Progress, ...decisions: readonly Decision[]): Progress {
  return { ...combine([progress, ...decisions]), isDone: progress.isDone };
}

/** Takes the steps one after another, up to the first that is not done. */
export function inOrder(steps: readonly (() => Progress)[]): Progress {
  const taken: Progress[] = [];
  for (const step of steps) {
    const progress = step();
    taken.push(progress);
    if (!progress.isDone) return pending(...taken);
  }
  return done(...taken);
}

/** Takes the steps side by side. They are done when all are. */
export function together(steps: readonly Progress[]): Progress {
  return { ...combine(steps), isDone: steps.every(({ isDone }) => isDone) };
}
