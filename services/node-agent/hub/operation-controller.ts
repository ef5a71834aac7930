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

/** An Operation that has been sent to an agent. `answer` is set once the agent has replied. */
type SentOperation = { readonly session: Session; readonly waiting: AbortController; answer?: Answer | undefined };

/** Starts and removes Operations for another service. Returns the new revision, or zero if nothing had to change. */
export function editOperations(store: Store, { start, remove }: EditOperationsRequest, actor: string): Promise<number> {
  const find = ({ metadata }: Whole<Operation>): Promise<Whole<Operation> | undefined> =>
    store.get(kinds.operation, metadata.project, checkedName("name", metadata.name));
  // A request may name an Operation twice, and a transaction may write it only once.
  const removals = new Map(remove.map((each) => [each.metadata?.uid, kinds.operation.complete(each)]));

  return retryConflicts(async () => {
    const writes: Write[] = [];
    for (const operation of removals.values()) {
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

/**
 * Sends each Operation to its agent and stores the answer. No worker waits for an agent, so a hung one delays no other.
 */
export function operationController(term: Term, sessions: Sessions, installation: Installation): Controller {
  const { keyring } = installation;
  const { cache, log } = term;
  const hostKeyOf = ({ metadata, spec }: Whole<Operation>): string => keyOf({ ...metadata, name: spec.host });
  const openOn = cache.index(kinds.operation, (operation) =>
    operation.status.finishedAt ? [] : [hostKeyOf(operation)],
  );
  const sentByUid = new Map<string, SentOperation>();

  function forget(uid: string): void {
    sentByUid.get(uid)?.waiting.abort();
    sentByUid.delete(uid);
  }

  /**
   * Fills in the values of Secrets just before sending, so that they reach the agent and are in no stored Operation.
   */
  function withSecrets({ metadata: { project }, spec }: Whole<Operation>): OperationSpec {
    const filled = structuredClone(spec);
    const { node, bootstrap, addons } = filled.node ?? {};
    // A node's bootstrap files go only to that node, and not to another host that works on its behalf.
    const bootstrapFiles = node === spec.host ? bootstrap?.files : undefined;
    for (const entry of Object.values({ ...addons?.apply, ...bootstrapFiles })) {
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
    const sent: SentOperation = { session, waiting: stopper() };
    sentByUid.set(metadata.uid, sent);

    async function awaitAnswer(): Promise<void> {
      try {
        const question = { operation: withSecrets(operation), operationId: metadata.uid, input };
        sent.answer = await session.ask(question, sent.waiting.signal);
      } catch (error) {
        // A missing Secret fails the Operation in the same way as an error on the host.
        sent.answer = Answer.fromPartial({ error: messageOf(error) });
      }
      if (sent.answer) controller.wake(keyOf(metadata));
    }
    void awaitAnswer();
  }

  async function finish(
    operation: Whole<Operation>,
    { output, error }: Pick<Answer, "output" | "error">,
  ): Promise<void> {
    const sealedOutput = keyring.seal(outputName(operation), output.slice(0, MAX_OUTPUT_BYTES));
    const status = { finishedAt: new Date(), error: bounded(error), sealedOutput };
    await term.commit({ writes: [updateStatus(kinds.operation, operation, status)] });
    forget(operation.metadata.uid);
  }

  /** Sends an unfinished Operation, or finishes it with the agent's answer or with a timeout. */
  async function advance(operation: Whole<Operation>, expiresInMs: number): Promise<Requeue> {
    const { metadata, spec } = operation;
    const sent = sentByUid.get(metadata.uid);
    if (sent?.answer) {
      await finish(operation, sent.answer);
      return undefined;
    }

    const timeoutMs = durationMs(spec.timeout);
    const dueInMs = spec.timeout ? Number(metadata.createdAt) + timeoutMs - Date.now() : expiresInMs;
    if (dueInMs <= 0) {
      await finish(operation, {
        output: "",
        error: `${spec.host} has not answered within ${formatDuration(timeoutMs)}`,
      });
      return undefined;
    }

    // An agent that has reconnected has a new session, and is sent the Operation again.
    const session = sessions.get(hostKeyOf(operation));
    if (session && sent?.session !== session) ask(operation, session);
    return Number.isFinite(dueInMs) ? { afterMs: dueInMs } : undefined;
  }

  async function reconcile(key: string): Promise<Requeue> {
    const operation = cache.get(kinds.operation, key);
    if (operation === undefined) return undefined;
    const { spec, status } = operation;
    // While oakum is paused after a restore, agents are only asked for their logs.
    if (installation.isPaused && !spec.logs) return undefined;

    const expiresInMs = (spec.expiresAt?.getTime() ?? Number.POSITIVE_INFINITY) - Date.now();
    if (expiresInMs <= 0) {
      await term.commit({ writes: [requestDeletion(kinds.operation, operation)] });
      return undefined;
    }
    if (status.finishedAt) return spec.expiresAt ? { afterMs: expiresInMs } : undefined;
    return advance(operation, expiresInMs);
  }

  const controller = new Controller({ name: "operation", log, reconcile });
  cache.onChange(kinds.operation, ({ metadata }, _before, isRemoved) => {
    if (isRemoved) forget(metadata.uid);
    else controller.wake(keyOf(metadata));
  });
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
