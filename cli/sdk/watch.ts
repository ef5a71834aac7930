import { backoffMs, sleep } from "../../libs/base/waiting.js";
import { OakumError } from "./error.js";

/** One item of a watch: either the changes of one transaction, or a snapshot of everything that exists. */
export type Changes<T> = {
  /** If true, `changed` lists everything that exists, and any resource that it lacks is gone. */
  snapshot: boolean;
  /** The resources that were created or updated. */
  changed: T[];
  /** The resources that were removed, in their last state. */
  removed: T[];
  /** A token with which another watch can start right after this item. */
  resumeToken: string;
};

/** One message of a watch as the server sends it. */
export type WatchMessage<T> = Omit<Changes<T>, "snapshot">;

type ResumableStream<T> = Readonly<{
  /** Opens the stream. An empty token makes it begin with a snapshot. */
  open(resumeToken: string): AsyncIterable<WatchMessage<T>>;
  resumeToken: string;
  signal: AbortSignal;
  onRetry: ((error: OakumError) => void) | undefined;
}>;

/** The server's reason for refusing a token whose changes it no longer keeps. */
export const RESUME_TOKEN_EXPIRED = "RESUME_TOKEN_EXPIRED";

const RECONNECT_BACKOFF = { firstMs: 200, maxMs: 5_000 };

function isRetryable(error: unknown): error is OakumError {
  if (!(error instanceof OakumError)) return false;
  if (error.reason === RESUME_TOKEN_EXPIRED || error.code === "UNAVAILABLE") return true;
  // A connection that breaks in the middle of a stream can also produce these two codes, with no reason.
  return error.reason === "" && (error.code === "CANCELLED" || error.code === "INTERNAL");
}

/** A large snapshot arrives in several messages, of which only the last has a token. This joins them into one. */
async function* joinSnapshotParts<T>(messages: AsyncIterable<WatchMessage<T>>): AsyncGenerator<WatchMessage<T>> {
  let parts: T[][] = [];
  for await (const message of messages) {
    parts.push(message.changed);
    if (message.resumeToken === "") continue;

    const changed = parts.flat();
    parts = [];
    yield { ...message, changed };
  }
}

/**
 * Yields a stream's changes until the signal aborts. After an interruption, it reopens the stream from its last token.
 */
export async function* resumingWatch<T>(stream: ResumableStream<T>): AsyncGenerator<Changes<T>> {
  const { open, signal, onRetry } = stream;
  let { resumeToken } = stream;
  let failures = 0;

  while (!signal.aborted) {
    try {
      for await (const message of joinSnapshotParts(open(resumeToken))) {
        const snapshot = resumeToken === "";
        resumeToken = message.resumeToken;
        failures = 0;
        yield { ...message, snapshot };
      }
    } catch (error) {
      if (!isRetryable(error)) throw error;
      if (error.reason === RESUME_TOKEN_EXPIRED) resumeToken = "";
      onRetry?.(error);
    }

    failures++;
    await sleep(backoffMs(RECONNECT_BACKOFF, failures), signal);
  }
}
