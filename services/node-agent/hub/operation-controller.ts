import { joinTokenKind, keyOf, kinds } from "../../../libs/api/kinds.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import type { MasterKey } from "../../../libs/secrets/master-key.js";
import { requestDeletion, updateStatus } from "../../../libs/store/writes.js";
import { outputName } from "../../../libs/system/host-logs.js";
import { bounded } from "./host-status.js";
import type { Sessions } from "./sessions.js";

const MOST_OUTPUT = 256 * 1024;
const DAY_MS = 86_400_000;

/** Hands each Operation to its agent, stores the answer, and removes it when it expires. */
export function operationController(term: Term, sessions: Sessions, masterKey: MasterKey): Controller {
  const { cache, log } = term;

  async function reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const operation = cache.get(kinds.operation, key);
    if (operation === undefined) return undefined;
    const { metadata, spec, status } = operation;
    const leftMs = (spec.expiresAt?.getTime() ?? 0) - Date.now();
    if (leftMs <= 0) return void (await term.commit({ writes: [requestDeletion(kinds.operation, operation)] }));
    if (status.finishedAt) return { afterMs: leftMs };

    const answer = await sessions.get(keyOf({ ...metadata, name: spec.host }))?.ask({ operation: spec }, signal);
    if (answer === undefined) return { afterMs: 1_000 };
    const sealedOutput = masterKey.seal(outputName(operation), answer.output.slice(0, MOST_OUTPUT));
    const result = { finishedAt: new Date(), error: bounded(answer.error), sealedOutput };
    await term.commit({ writes: [updateStatus(kinds.operation, operation, result)] });
    return undefined;
  }

  const controller = new Controller({ name: "operation", log, reconcile, workers: 32 });
  cache.onChange(kinds.operation, ({ metadata }) => controller.wake(keyOf(metadata)));
  return controller;
}

/** Removes users' join tokens a day after they expire. Until then, a late host is told that it is late. */
export function tokenController(term: Term): Controller {
  async function reconcile(key: string): Promise<Requeue> {
    const token = term.cache.get(joinTokenKind, key);
    if (token === undefined || token.metadata.owner) return undefined;
    const leftMs = (token.spec.expiresAt?.getTime() ?? 0) + DAY_MS - Date.now();
    if (leftMs > 0) return { afterMs: Math.min(leftMs, DAY_MS) };
    return void (await term.commit({ writes: [requestDeletion(joinTokenKind, token)] }));
  }

  const controller = new Controller({ name: "join token", log: term.log, reconcile, workers: 1 });
  term.cache.onChange(joinTokenKind, ({ metadata }) => controller.wake(keyOf(metadata)));
  return controller;
}
