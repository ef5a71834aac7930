// What the steps of one call to the backend share, and how they wait for AWS.
import type { AwsSettings } from "../../../../libs/api/index.js";
import { durationMs, MINUTE_MS } from "../../../../libs/api/units.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { type Backoff, backoffMs, sleep } from "../../../../libs/base/waiting.js";
import type { Connection } from "./connection.js";
import type { CreationLog } from "./creation-log.js";
import { hasCode } from "./errors.js";

/** One Provider's view of AWS. */
export type Account = Readonly<{
  owner: string;
  settings: AwsSettings;
  /** The zones to which the Provider limits itself, if it does. */
  zones: readonly string[];
  creations: CreationLog;
}>;

/** `options` is the second argument of each call to the SDK. */
export type Session = Account & Connection & Readonly<{ options: { abortSignal: AbortSignal } }>;

const DEFAULT_READ_DELAY_MS = 5 * MINUTE_MS;
/** An account may read about 20 times a second, and 32 starts may be waiting at once. */
const POLL_BACKOFF: Backoff = { firstMs: 200, maxMs: 5_000 };

/** Repeats `look` until it resolves to a value other than undefined or false. `what` names what is waited for. */
export async function waitFor<T>(
  { options: { abortSignal } }: Session,
  what: string,
  look: () => Promise<T | undefined | false>,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    const result = await look();
    if (result !== undefined && result !== false) return result;
    await sleep(backoffMs(POLL_BACKOFF, tries), abortSignal);
    if (abortSignal.aborted) {
      throw new ProviderError("Unreachable", `waiting for ${what}: ${messageOf(abortSignal.reason)}`);
    }
  }
}

/**
 * Repeats a call for as long as it fails with one of these codes. AWS gives them while it has yet to catch up with an
 * earlier call. If that takes longer than `readDelay`, the error is taken at its word.
 */
export async function despiteLag<T>(aws: Session, codes: readonly string[], call: () => Promise<T>): Promise<T> {
  const deadlineMs = Date.now() + readDelayOf(aws);
  const { result } = await waitFor(aws, `AWS to stop answering ${codes.join(" or ")}`, async () => {
    try {
      return { result: await call() };
    } catch (error) {
      if (hasCode(error, codes) && Date.now() < deadlineMs) return undefined;
      throw error;
    }
  });
  return result;
}

export function readDelayOf({ settings }: Account): number {
  return durationMs(settings.readDelay) || DEFAULT_READ_DELAY_MS;
}
