import { backoffMs, sleep } from "../../libs/base/waiting.js";
import { OakumError } from "./error.js";

/** One transaction, or everything that exists. */
export type Changes<T> = {
  /** If true, `changed` is all that exists: forget whatever it lacks. */
  snapshot: boolean;
  /** Created or updated. */
  changed: T[];
  /** As they last were. */
  removed: T[];
  /** Starts another watch after this message. */
  resumeToken: string;
};
export type WatchMessage<T> = Omit<Changes<T>, "snapshot">;

type Watch<T> = Readonly<{
  open(resumeToken: string): AsyncIterable<WatchMessage<T>>;
  resumeToken: string;
  signal: AbortSignal;
  onRetry: ((error: OakumError) => void) | undefined;
}>;

const BACKOFF = { firstMs: 200, maxMs: 5_000 };

function isOutage({ code, reason }: OakumError): boolean {
  // A connection that breaks in the middle of a stream gives any of the three.
  return code === "UNAVAILABLE" || (reason === "" && (code === "CANCELLED" || code === "INTERNAL"));
}

/** Opens the stream again from its last token until the signal aborts. */
export async function* resuming<T>({ open, resumeToken, signal, onRetry }: Watch<T>): AsyncGenerator<Changes<T>> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      // A large snapshot comes in parts, and only the last has a token.
      let parts: T[][] = [];
      for await (const message of open(resumeToken)) {
        parts.push(message.changed);
        if (message.resumeToken === "") continue;
        const changes = { ...message, changed: parts.flat(), snapshot: resumeToken === "" };
        parts = [];
        resumeToken = message.resumeToken;
        failures = 1;
        yield changes;
      }
    } catch (error) {
      if (!(error instanceof OakumError)) throw error;
      if (error.reason === "RESUME_TOKEN_EXPIRED") resumeToken = "";
      else if (!isOutage(error)) throw error;
      onRetry?.(error);
    }
    await sleep(backoffMs(BACKOFF, failures), signal);
  }
}
