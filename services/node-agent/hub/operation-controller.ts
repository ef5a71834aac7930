import { Answer, type EditOperationsRequest, type Operation, type OperationSpec } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { durationMs, formatDuration } from "../../../libs/api/units.js";
import { messageOf } from "../../../libs/base/errors.js";
import { stopper } from "../../../libs/base/waiting.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { unsealSecretData } from "../../../libs/secrets/secret-data.js";
import { outputName } from "../../../libs/server/hosts/host-logs.js";
import type { Installation } from "../../../libs/server/installation/installation.js";
import { checkedName } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { create, requestDeletion, updateStatus, type Write } from "../../../libs/store/writes.js";
import { bounded } from "./bounded.js";
import type { Session } from "./streams/session.js";
import type { Sessions } from "./streams/sessions.js";

const MAX_OUTPUT_BYTES = 256 * 1024;

/** Resolves to the revision, or to zero if nothing had to change. */
export function editOperations(store: Store, { start, remove }: EditOperationsRequest, actor: string): Promise<number> {
  const find = ({ metadata }: Whole<Operation>) =>
    store.get(kinds.operation, metadata.project, checkedName("name", metadata.name));
  return retryConflicts(async () => {
    const writes: Write[] = [];
    for (const operation of new Map(
      remove.map((each) => [each.metadata?.uid, kinds.operation.complete(each)]),
    ).values()) {
      const stored = await find(operation);
      if (stored?.metadata.uid === operation.metadata.uid) writes.push(requestDeletion(kinds.operation, stored));
    }
    for (const { metadata, spec } of start.map(kinds.operation.complete)) {
      const write = create(kinds.operation, { metadata, spec });
      if ((await find(write.resource)) === undefined) writes.push(write);
    }
    return writes.length > 0 ? store.commit({ writes, actor }) : 0;
  });
}

/** Hands each Operation to its agent and stores the answer. No worker waits for an agent, so one that hangs delays no other. */
export function operationController(term: Term, sessions: Sessions, installation: Installation): Controller {
  const { keyring } = installation;
  const { cache, log } = term;
  const hostKeyOf = ({ metadata, spec }: Whole<Operation>): string => keyOf({ ...metadata, name: spec.host });
  const openOn = cache.index(kinds.operation, (operation) =>
    operation.status.finishedAt ? [] : [hostKeyOf(operation)],
  );
  const asked = new Map<string, { session: Session; waiting: AbortController; answer?: Answer | undefined }>();

  function forget(uid: string): void {
    asked.get(uid)?.waiting.abort();
    asked.delete(uid);
  }

  /** The text of Secrets goes to the agent that needs it, and into no stored Operation. */
  function withSecrets({ metadata: { project }, spec }: Whole<Operation>): OperationSpec {
    const filled = structuredClone(spec);
    const { node, bootstrap, addons } = filled.node ?? {};
    for (const entry of Object.values({ ...addons?.apply, ...(node === spec.host && bootstrap?.files) })) {
      if (entry.secret === undefined) continue;
      const { name, key } = entry.secret;
      const sealed = cache.get(kinds.secret, keyOf({ project, name }))?.spec.sealed;
      entry.content = sealed && entryOf(unsealSecretData(keyring, { project, name }, sealed), key);
      if (entry.content === undefined) throw new Error(`Secret ${name} has no entry ${key}; add it`);
    }
    return filled;
  }

  function ask(operation: Whole<Operation>, session: Session): void {
    const { metadata, spec } = operation;
    const source = cache.get(kinds.operation, keyOf({ ...metadata, name: spec.inputFrom }));
    const input = source?.status.sealedOutput.length
      ? keyring.unseal(outputName(source), source.status.sealedOutput)
      : "";
    forget(metadata.uid);
    const question: NonNullable<ReturnType<typeof asked.get>> = { session, waiting: stopper() };
    asked.set(metadata.uid, question);
    const put = async (): Promise<Answer | undefined> =>
      session.ask({ operation: withSecrets(operation), operationId: metadata.uid, input }, question.waiting.signal);
    const refusal = (error: unknown): Answer => Answer.fromPartial({ error: messageOf(error) });
    void put()
      .catch(refusal)
      .then((answer) => {
        question.answer = answer;
        if (answer) controller.wake(keyOf(metadata));
      });
  }

  async function reconcile(key: string): Promise<Requeue> {
    const operation = cache.get(kinds.operation, key);
    if (operation === undefined || (installation.isPaused && !operation.spec.logs)) return undefined;
    const { metadata, spec, status } = operation;
    const leftMs = (spec.expiresAt?.getTime() ?? Number.POSITIVE_INFINITY) - Date.now();
    if (leftMs <= 0) return void (await term.commit({ writes: [requestDeletion(kinds.operation, operation)] }));
    if (status.finishedAt) return spec.expiresAt && { afterMs: leftMs };

    const dueInMs = spec.timeout ? Number(metadata.createdAt) + durationMs(spec.timeout) - Date.now() : leftMs;
    const late =
      dueInMs <= 0
        ? { output: "", error: `${spec.host} has not answered within ${formatDuration(durationMs(spec.timeout))}` }
        : undefined;
    const answer = asked.get(metadata.uid)?.answer ?? late;
    if (answer === undefined) {
      const session = sessions.get(hostKeyOf(operation));
      if (session && asked.get(metadata.uid)?.session !== session) ask(operation, session);
      return Number.isFinite(dueInMs) ? { afterMs: dueInMs } : undefined;
    }
    const sealedOutput = keyring.seal(outputName(operation), answer.output.slice(0, MAX_OUTPUT_BYTES));
    await term.commit({
      writes: [
        updateStatus(kinds.operation, operation, {
          finishedAt: new Date(),
          error: bounded(answer.error),
          sealedOutput,
        }),
      ],
    });
    return void forget(metadata.uid);
  }

  const controller = new Controller({ name: "operation", log, reconcile });
  cache.onChange(kinds.operation, ({ metadata }, _, removed) =>
    removed ? forget(metadata.uid) : controller.wake(keyOf(metadata)),
  );
  if (installation.isPaused) {
    void installation.whenResumed(term.signal, () => {
      for (const { metadata } of cache.all(kinds.operation)) controller.wake(keyOf(metadata));
    });
  }
  sessions.onChange((hostKey) => {
    for (const { metadata } of openOn(hostKey)) controller.wake(keyOf(metadata));
  });
  return controller;
}
