import { compareText } from "../../../libs/base/order.js";

export type HookReply = Readonly<{ failed: boolean; message: string; retryAfterSeconds: number }>;

function soonest(replies: readonly Pick<HookReply, "retryAfterSeconds">[]): number {
  const waits = replies.map(({ retryAfterSeconds }) => retryAfterSeconds).filter((seconds) => seconds > 0);
  return waits.length > 0 ? Math.min(...waits) : 0;
}

/** The answers of several servers to one hook. With none, the hook passes. */
export function mergeHandlers(replies: readonly HookReply[]): HookReply {
  const messages = replies.map(({ message }) => message).filter(Boolean);
  return {
    failed: replies.some(({ failed }) => failed),
    message: messages.join(", "),
    retryAfterSeconds: soonest(replies),
  };
}

/** The answers to several hooks: when to look again, and what blocks. */
export function mergeHooks(
  replies: readonly (Omit<HookReply, "failed"> & Readonly<{ hook: string }>)[],
): Omit<HookReply, "failed"> {
  const blocking = replies
    .filter(({ retryAfterSeconds }) => retryAfterSeconds > 0)
    .sort((a, b) => compareText(a.hook, b.hook));
  return {
    retryAfterSeconds: soonest(replies),
    message: blocking.map(({ hook, message }) => `${hook}${message && `: ${message}`}`).join("; "),
  };
}
