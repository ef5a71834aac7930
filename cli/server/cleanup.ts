import { stopper } from "../../libs/base/waiting.js";

/** Steps that undo a command's set-up, newest first. */
export class Cleanup {
  readonly #steps: (() => Promise<unknown>)[] = [];

  add(step: () => Promise<unknown>): void {
    this.#steps.push(step);
  }

  /** Runs every step whatever the work and the other steps do, and throws the first error. */
  static async around<T>(work: (cleanup: Cleanup) => Promise<T>): Promise<T> {
    const cleanup = new Cleanup();
    const errors: unknown[] = [];
    const result = await work(cleanup).catch((error: unknown) => void errors.push(error));
    for (const step of cleanup.#steps.reverse()) await step().catch((error: unknown) => errors.push(error));
    if (errors.length > 0) throw errors[0];
    return result as T;
  }
}

/** Aborts at Ctrl-C or a request to end. Repeats are ignored, as npm passes Ctrl-C on a second time. */
export function stopSignal(): AbortSignal {
  const stopping = stopper();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stopping.abort(new Error("interrupted")));
  return stopping.signal;
}
