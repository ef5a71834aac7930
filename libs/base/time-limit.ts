import { createContext, Script } from "node:vm";
import { isObject } from "./objects.js";

export class TimeLimitError extends Error {}

const callWork = new Script("work()");
let context: { work?: (() => unknown) | undefined } | undefined;

/** Runs synchronous work, such as a user's regular expression, and stops it with a TimeLimitError if it takes too long. */
export function withinTime<T>(limitMs: number, work: () => T): T {
  context ??= createContext({});
  context.work = work;
  try {
    return callWork.runInContext(context, { timeout: limitMs }) as T;
  } catch (error) {
    // The error is made in the other context, so it is no instance of this one's Error.
    if (isObject(error) && error.code === "ERR_SCRIPT_EXECUTION_TIMEOUT") throw new TimeLimitError("it takes too long");
    throw error;
  } finally {
    context.work = undefined;
  }
}
