import { joinTokenKind, keyOf } from "../../../libs/api/kinds.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { requestDeletion } from "../../../libs/store/writes.js";

const DAY_MS = 86_400_000;

/** Removes users' join tokens a day after they expire. Until then, a late host is told that its token has expired. */
export function tokenController(term: Term): Controller {
  async function reconcile(key: string): Promise<Requeue> {
    const token = term.cache.get(joinTokenKind, key);
    if (token === undefined || token.metadata.owner) return undefined;
    const leftMs = (token.spec.expiresAt?.getTime() ?? 0) + DAY_MS - Date.now();
    if (leftMs > 0) return { afterMs: Math.min(leftMs, DAY_MS) };
    await term.commit({ writes: [requestDeletion(joinTokenKind, token)] });
    return undefined;
  }

  const controller = new Controller({ name: "join token", log: term.log, reconcile, workers: 1 });
  term.cache.onChange(joinTokenKind, ({ metadata }) => controller.wake(keyOf(metadata)));
  return controller;
}
