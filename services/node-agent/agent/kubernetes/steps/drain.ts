// Drains and uncordons a node. Each attempt at a drain is short and remembers nothing, so whatever must last is kept in
// the record on the Node.

import { isIPv6 } from "node:net";
import { durationMs } from "../../../../../libs/api/units.js";
import { listSome } from "../../../../../libs/base/text.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { UNFINISHED } from "../../../../../libs/model/kubernetes/unfinished.js";
import type { NodeObject, Pod } from "../clients/api-objects.js";
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import { type DrainRecord, ensureCordon, liftOwnCordon, saveRecord } from "../drain/cordon.js";
import { describeRound } from "../drain/describe-round.js";
import { evictAll } from "../drain/evict.js";
import { planRound } from "../drain/plan-round.js";
import { listPodsOn } from "../drain/pods.js";
import { volumesToDetach } from "../drain/volumes.js";
import { untilApiServerStaysUp } from "../kubeadm/health-waits.js";
import type { NodeStep, StepContext } from "../step.js";
import { untilCriticalPodsRun } from "./critical-pods.js";

/** The state of a drain after a round. `leftBehind` describes what the drain has given up on, and is usually empty. */
type DrainState =
  Readonly<{ kind: "over"; leftBehind: string }> | Readonly<{ kind: "waiting" | "failing"; cause: string }>;

const ROUND_MS = 500;
/** An attempt ends after this long, so that it can report what it is waiting for. */
const REPORT_AFTER_MS = 5_000;
/** A forced drain keeps to the order for this long. Together with the last grace, it fits into one operation. */
const FORCE_WITHIN_MS = 60_000;
/** The wait for pods that are evicted only once the time is up. It is Kubernetes' default grace period. */
const LAST_GRACE_MS = 30_000;

const DRAINED: DrainState = { kind: "over", leftBehind: "" };

function isUnreachable({ status }: NodeObject): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "Unknown") ?? false;
}

/** One attempt at a drain. It takes rounds until the drain is over, or until it is time to report. */
class DrainAttempt {
  readonly #api: ApiServer;
  readonly #context: StepContext;
  readonly #startedAtMs = performance.now();
  /** The uids of the pods that were evicted after the time was up. */
  readonly #evictedLate = new Set<string>();
  #lastGraceEndsAtMs: number | undefined;

  constructor(api: ApiServer, context: StepContext) {
    this.#api = api;
    this.#context = context;
  }

  /** Resolves to what was left behind. */
  async run(): Promise<string> {
    const { operation, signal } = this.#context;
    while (true) {
      const state = await this.#takeRound();
      signal.throwIfAborted();
      if (state.kind === "over") return state.leftBehind;
      // An attempt that is about to end the drain keeps going, as the next would start its clock again.
      const endsSoon = operation.force || this.#lastGraceEndsAtMs !== undefined;
      if (this.#elapsedMs() >= REPORT_AFTER_MS) {
        if (state.kind === "failing") throw new Error(state.cause);
        if (!endsSoon) throw new Error(UNFINISHED + state.cause);
      }
      await sleep(ROUND_MS, signal);
    }
  }

  #elapsedMs(): number {
    return performance.now() - this.#startedAtMs;
  }

  #isOverdue({ cordonedAtMs }: DrainRecord): boolean {
    const { force, drainTimeout } = this.#context.operation;
    if (force && this.#elapsedMs() >= FORCE_WITHIN_MS) return true;
    const timeoutMs = durationMs(drainTimeout);
    return timeoutMs > 0 && Date.now() >= cordonedAtMs + timeoutMs;
  }

  async #takeRound(): Promise<DrainState> {
    const api = this.#api;
    const { operation, signal } = this.#context;
    const node = await api.ifThere<NodeObject>(nodePath(operation.node), { signal });
    // Kubernetes itself removes the pods of a Node that is gone.
    if (node === undefined) return DRAINED;

    // The cordon comes first, since operators take it as the signal to let their budgets yield.
    const record = await ensureCordon(api, node, operation.drainId, signal);
    const isOverdue = this.#isOverdue(record);
    const round = planRound({
      pods: await listPodsOn(api, operation.node, signal),
      record,
      rules: operation.drainRules,
      isUnreachable: isUnreachable(node),
      isForced: operation.force,
      isOverdue,
    });
    const evictions = await evictAll(api, round.evict, operation.force, signal);

    const cause = describeRound(round, evictions);
    if (cause === "") return this.#awaitVolumes(node, record, round.staying);
    // A failed call is retried even when the time is up, so that no pod is left behind untried.
    if (evictions.some(({ outcome }) => outcome === "failed")) return { kind: "failing", cause };
    if (!isOverdue) return { kind: "waiting", cause };

    const evicted = evictions.filter(({ outcome }) => outcome === "accepted").map(({ pod }) => pod);
    this.#startLastGrace(evicted);
    if (!this.#isInLastGrace([...round.ending, ...evicted])) return { kind: "over", leftBehind: cause };
    return { kind: "waiting", cause };
  }

  /** Records the pods that an overdue round has evicted. The first such round starts the last grace period. */
  #startLastGrace(evicted: readonly Pod[]): void {
    for (const { metadata } of evicted) this.#evictedLate.add(metadata.uid);
    this.#lastGraceEndsAtMs ??= performance.now() + LAST_GRACE_MS;
  }

  /** Whether any of these pods was evicted after the time was up, and still has time to end. */
  #isInLastGrace(pods: readonly Pod[]): boolean {
    if (performance.now() >= (this.#lastGraceEndsAtMs ?? 0)) return false;
    return pods.some(({ metadata }) => this.#evictedLate.has(metadata.uid));
  }

  async #awaitVolumes(node: NodeObject, record: DrainRecord, staying: readonly Pod[]): Promise<DrainState> {
    const { operation, volumesWithinMs, signal } = this.#context;
    // Without a kubelet, nothing would unmount the volumes.
    if (operation.force || isUnreachable(node)) return DRAINED;
    const volumes = await volumesToDetach(this.#api, node, staying, signal);
    if (volumes.length === 0) return DRAINED;

    const { podsGoneAtMs = Date.now() } = record;
    if (record.podsGoneAtMs === undefined) await saveRecord(this.#api, node, { ...record, podsGoneAtMs }, signal);
    const cause = `volumes that are still attached: ${listSome(volumes)}`;
    const hasWaitedEnough = Date.now() >= podsGoneAtMs + volumesWithinMs || this.#isOverdue(record);
    return hasWaitedEnough ? { kind: "over", leftBehind: cause } : { kind: "waiting", cause };
  }
}

/** Cordons a node and evicts its pods. The output describes the pods and volumes that the drain has given up on. */
export const drain: NodeStep = async (context) => {
  const api = await apiServerAt(context.places);
  return new DrainAttempt(api, context).run();
};

/** Lifts oakum's cordon, once the node is ready to take pods. */
export const uncordon: NodeStep = async ({ places, operation, signal }) => {
  const api = await apiServerAt(places);
  // The operation has an address only if the node belongs to the control plane.
  const { address } = operation;
  if (address) await untilApiServerStaysUp(api.at(isIPv6(address) ? `[${address}]` : address), signal);
  await untilCriticalPodsRun(api, operation.node, signal);
  const node = await api.ifThere<NodeObject>(nodePath(operation.node), { signal });
  if (node) await liftOwnCordon(api, node, signal);
};
