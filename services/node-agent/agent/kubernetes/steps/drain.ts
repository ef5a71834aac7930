// One attempt at a drain. Attempts are short and remember nothing: what must last is in the Node's record.

import { isIPv6 } from "node:net";
import { durationMs } from "../../../../../libs/api/units.js";
import { listSome } from "../../../../../libs/base/text.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { UNFINISHED } from "../../../../../libs/model/kubernetes/unfinished.js";
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import { type DrainRecord, ensureCordon, liftOwnCordon, type Node, saveRecord } from "../drain/cordon.js";
import { describeRound } from "../drain/describe-round.js";
import { type Eviction, evictAll } from "../drain/evict.js";
import { planRound, type Round } from "../drain/plan-round.js";
import { type Pod, podsOn } from "../drain/pods.js";
import { volumesToDetach } from "../drain/volumes.js";
import { untilApiServerStaysUp } from "../kubeadm/patience.js";
import type { Step, StepContext } from "../step.js";
import { untilCriticalPodsRun } from "./critical-pods.js";

/** `leftBehind` describes what a drain has given up on, and is empty if it has not. */
type Standing =
  Readonly<{ kind: "over"; leftBehind: string }> | Readonly<{ kind: "waiting" | "failing"; cause: string }>;

const ROUND_MS = 500;
/** After this an attempt ends, to say what it waits for. */
const REPORT_AFTER_MS = 5_000;
/** A forced drain keeps to the order for this long. Together with the last grace, it fits into one operation. */
const FORCE_WITHIN_MS = 60_000;
/** For pods that are evicted only when the time is up. It is Kubernetes' default grace period. */
const LAST_GRACE_MS = 30_000;

const DRAINED: Standing = { kind: "over", leftBehind: "" };

function isUnreachable({ status }: Node): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "Unknown") ?? false;
}

class Attempt {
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
    for (;;) {
      const standing = await this.#takeRound();
      signal.throwIfAborted();
      if (standing.kind === "over") return standing.leftBehind;
      // An attempt that is about to end the drain keeps going, as the next would start its clock again.
      const endsSoon = operation.force || this.#lastGraceEndsAtMs !== undefined;
      if (this.#elapsedMs() >= REPORT_AFTER_MS) {
        if (standing.kind === "failing") throw new Error(standing.cause);
        if (!endsSoon) throw new Error(UNFINISHED + standing.cause);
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

  async #takeRound(): Promise<Standing> {
    const api = this.#api;
    const { operation, signal } = this.#context;
    const node = await api.ifThere<Node>(nodePath(operation.node), { signal });
    // Kubernetes itself removes the pods of a Node that is gone.
    if (node === undefined) return DRAINED;

    // The cordon comes first, since operators take it as the signal to let their budgets yield.
    const record = await ensureCordon(api, node, operation.drainId, signal);
    const isOverdue = this.#isOverdue(record);
    const round = planRound({
      pods: await podsOn(api, operation.node, signal),
      record,
      rules: operation.drainRules,
      isUnreachable: isUnreachable(node),
      isForced: operation.force,
      isOverdue,
    });
    const evictions = await evictAll(api, round.evict, operation.force, signal);

    const cause = describeRound(round, evictions);
    if (cause === "") return this.#awaitVolumes(node, record, round.staying);
    // This holds even when the time is up, so that no pod is left behind untried.
    if (evictions.some(({ outcome }) => outcome === "failed")) return { kind: "failing", cause };
    if (isOverdue && !this.#givesLastGrace(round, evictions)) return { kind: "over", leftBehind: cause };
    return { kind: "waiting", cause };
  }

  /** Notes the evictions of an overdue round, and returns whether any such pod still has time to end. */
  #givesLastGrace({ ending }: Round, evictions: readonly Eviction[]): boolean {
    const evicted = evictions.filter(({ outcome }) => outcome === "accepted").map(({ pod }) => pod);
    for (const { metadata } of evicted) this.#evictedLate.add(metadata.uid);
    this.#lastGraceEndsAtMs ??= performance.now() + LAST_GRACE_MS;
    if (performance.now() >= this.#lastGraceEndsAtMs) return false;
    return [...ending, ...evicted].some(({ metadata }) => this.#evictedLate.has(metadata.uid));
  }

  async #awaitVolumes(node: Node, record: DrainRecord, staying: readonly Pod[]): Promise<Standing> {
    const { operation, volumesWithinMs, signal } = this.#context;
    // Without a kubelet nothing unmounts them.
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

/** Its output describes the pods and volumes that it has given up on. */
export const drain: Step = async (context) => new Attempt(await apiServerAt(context.places), context).run();

export const uncordon: Step = async ({ places, operation, signal }) => {
  const api = await apiServerAt(places);
  // Only a node of the control plane comes with its address.
  const { address } = operation;
  if (address) await untilApiServerStaysUp(api.at(isIPv6(address) ? `[${address}]` : address), signal);
  await untilCriticalPodsRun(api, operation.node, signal);
  const node = await api.ifThere<Node>(nodePath(operation.node), { signal });
  if (node) await liftOwnCordon(api, node, signal);
};
