import { compareText } from "../../../../../libs/base/order.js";
import type { HookName } from "../../../../../libs/model/kinds/hook/admit.js";

export type HookQuestion = Readonly<{ hook: HookName; fromVersion: string; toVersion: string }>;
export type HookReply = Readonly<{ failed: boolean; message: string; retryAfterSeconds: number }>;

export const HOOK_AGREES: HookReply = { failed: false, message: "", retryAfterSeconds: 0 };

export function isBlocking({ failed, retryAfterSeconds }: HookReply): boolean {
  return failed || retryAfterSeconds > 0;
}

function soonestRetry(replies: readonly Pick<HookReply, "retryAfterSeconds">[]): number {
  const delays = replies.map(({ retryAfterSeconds }) => retryAfterSeconds).filter((seconds) => seconds > 0);
  return delays.length > 0 ? Math.min(...delays) : 0;
}

/** Merges the answers of several servers to one hook. */
export function mergeHandlers(replies: readonly HookReply[]): HookReply {
  const messages = replies.map(({ message }) => message).filter(Boolean);
  return {
    failed: replies.some(({ failed }) => failed),
    message: messages.join(", "),
    retryAfterSeconds: soonestRetry(replies),
  };
}

/** Merges the answers to several hooks into when to ask again, and what blocks. */
export function mergeHooks(
  replies: readonly (Omit<HookReply, "failed"> & Readonly<{ hook: string }>)[],
): Omit<HookReply, "failed"> {
  const blocking = replies
    .filter(({ retryAfterSeconds }) => retryAfterSeconds > 0)
    .sort((a, b) => compareText(a.hook, b.hook));
  return {
    retryAfterSeconds: soonestRetry(replies),
    message: blocking.map(({ hook, message }) => (message ? `${hook}: ${message}` : hook)).join("; "),
  };
}
