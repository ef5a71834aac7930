import type { HookName } from "../../../../../libs/model/kinds/hook/admit.js";
import type { Facts } from "../facts/facts.js";
import { type HookQuestion, type HookReply, isBlocking } from "../facts/hook-replies.js";
import { wait, wakeAt } from "./decision.js";
import { DONE, type Progress, pending } from "./progress.js";

const RETRY_FAILED_HOOK_MS = 10_000;

/** The cluster's status keeps a reply that blocks, so that not even a restart calls the hook again before its time. */
function blockedBy(facts: Facts, question: HookQuestion, { failed, message, retryAfterSeconds }: HookReply): Progress {
  const { hook, toVersion } = question;
  const retryAtMs = facts.nowMs + (failed ? RETRY_FAILED_HOOK_MS : retryAfterSeconds * 1_000);
  const blocking = { hook, toVersion, retryAt: new Date(retryAtMs), message, failed };
  return pending({ blockingHooks: [blocking], recordedHookReplies: [question] }, wakeAt(retryAtMs));
}

/**
 * A step that is done once a hook lets the cluster go on. The versions default to the cluster's last and wanted ones.
 */
export function askHook(
  facts: Facts,
  hook: HookName,
  versions: Readonly<{ from?: string | undefined; to?: string }> = {},
): Progress {
  const { spec, status } = facts.cluster;
  const question = {
    hook,
    fromVersion: versions.from ?? status.previousVersion,
    toVersion: versions.to ?? spec.version,
  };

  const earlier = status.blockingHooks.find((other) => other.hook === hook && other.toVersion === question.toVersion);
  const retryAtMs = earlier?.retryAt?.getTime() ?? 0;
  if (earlier && facts.nowMs < retryAtMs) return pending({ blockingHooks: [earlier] }, wakeAt(retryAtMs));

  const reply = facts.snapshot.hookReplyTo(question);
  if (reply) return isBlocking(reply) ? blockedBy(facts, question, reply) : DONE;

  // The hook's last answer stays in sight while it is called again.
  const meanwhile = earlier
    ? { blockingHooks: [earlier] }
    : wait(facts.reference, "LifecycleHookBlocking", `the hook ${hook} is being called`);
  return pending({ hookCalls: [question] }, meanwhile);
}

/** Asks a hook that is among those that the cluster still has to call. Once it agrees, it is taken off that list. */
export function askPendingHook(
  facts: Facts,
  pendingHooks: readonly string[],
  hook: HookName,
): Progress & Readonly<{ pendingHooks: readonly string[] }> {
  const progress = pendingHooks.includes(hook) ? askHook(facts, hook) : DONE;
  return { ...progress, pendingHooks: progress.isDone ? pendingHooks.filter((name) => name !== hook) : pendingHooks };
}
