import { stopper } from "../../libs/base/waiting.js";

/** Collects the steps that undo a command's set-up. They run in reverse order. */
export class Cleanup {
  readonly #steps: (() => Promise<unknown>)[] = [];

  add(step: () => Promise<unknown>): void {
    this.#steps.push(step);
  }

  /**
   * Runs `work`, and then every step that it has added, even if the work or a step fails. It throws the first error.
   */
  static async around<T>(work: (cleanup: Cleanup) => Promise<T>): Promise<T> {
    const cleanup = new Cleanup();
    const errors: unknown[] = [];
    const recordError = (error: unknown): void => {
      errors.push(error);
    };

    const result = await work(cleanup).catch(recordError);
    for (const step of cleanup.#steps.reverse()) await step().catch(recordError);

    if (errors.length > 0) throw errors[0];
    return result as T;
  }
}

/**
 * Returns a signal that aborts on Ctrl-C, SIGTERM or SIGHUP. Repeats are ignored, because npm forwards Ctrl-C a second
 * time.
 */
export function stopSignal(): AbortSignal {
  const stopping = stopper();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stopping.abort(new Error("interrupted")));
  return stopping.signal;
}
