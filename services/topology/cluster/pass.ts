import type { HookName } from "../../../libs/admission/rules/hook.js";
import {
  type Claim,
  type Cluster,
  type ClusterInfrastructure,
  type ClusterStatus,
  type Machine,
  NodeAction,
  type Operation,
  type Reference,
  Wait,
} from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { Blueprint } from "../../../libs/blueprint/blueprint.js";
import type { NewEvent, Write } from "../../../libs/store/writes.js";
import type { HookQuestion } from "../hooks/caller.js";
import type { HookReply } from "../hooks/replies.js";
import { type ClusterState, type GroupState, type Member, type Observed, observe } from "./observe.js";
import { Operations, type OperationWish } from "./operations.js";

/** Undefined while the hook has not answered. */
export type HookSource = (question: HookQuestion) => HookReply | undefined;

/** Something done to a machine, as plans and events show it. With `kind`, `machine` names something else. */
export type Step = Readonly<{ kind?: string; action: string; machine: string; group: string; detail: string }>;

const RETRY_FAILED_HOOK_MS = 10_000;

/** What one look at one cluster decides. Planners fill it in and touch nothing else; the controller carries it out. */
export class Pass {
  readonly state: ClusterState;
  readonly cluster: Whole<Cluster>;
  readonly subject: Reference;
  readonly blueprint: Blueprint;
  readonly observed: Observed;
  readonly nowMs: number;

  /** Stored in one transaction, before anything below is done. */
  readonly writes: Write[] = [];
  readonly events: NewEvent[] = [];
  readonly status: ClusterStatus;
  readonly claims: Record<string, Claim>;
  readonly waits: Wait[] = [];

  /** Asked of the other services. */
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  readonly create: Whole<Machine>[] = [];
  readonly update: Whole<Machine>[] = [];
  readonly destroy: Whole<Machine>[] = [];
  readonly operations: Operations;
  readonly steps: Step[] = [];
  wakeAtMs = Number.POSITIVE_INFINITY;

  /** The machines that count against the budget, with those claimed in this pass. */
  readonly out: Set<Member>;
  budgetLimit = 1;
  readonly takenNames = new Set<string>();
  readonly #hooks: HookSource;

  constructor(state: ClusterState, hooks: HookSource, nowMs: number) {
    this.state = state;
    this.cluster = state.cluster;
    this.subject = referenceTo(kinds.cluster, state.cluster);
    this.blueprint = new Blueprint(state.cluster, state.pattern);
    this.observed = observe(state, this.blueprint, nowMs);
    this.nowMs = nowMs;
    this.status = { ...state.cluster.status, blockingHooks: [] };
    this.claims = Object.fromEntries(
      this.observed.members.flatMap(({ name, claim }) => (claim ? [[name, claim]] : [])),
    );
    this.out = new Set(this.observed.members.filter(({ out }) => out));
    this.operations = new Operations(this);
    this.#hooks = hooks;
  }

  get asksOthers(): boolean {
    return this.asksForChange || this.operations.start.length + this.operations.remove.length > 0;
  }

  /** A backup changes nothing, and so leaves a cluster Ready. */
  get asksForChange(): boolean {
    const { start, remove } = this.operations;
    const lists: readonly (readonly (Machine | Operation)[])[] = [
      this.create,
      this.update,
      this.destroy,
      [...start, ...remove].filter(({ spec }) => spec.node?.action !== NodeAction.SNAPSHOT),
    ];
    return this.infrastructure !== undefined || lists.some((list) => list.length > 0);
  }

  targetOf({ wanted }: GroupState): string {
    return wanted?.topology.version || this.cluster.spec.version;
  }

  /** If the time is still ahead, the cluster is looked at again then. */
  hasPassed(timeMs: number): boolean {
    if (timeMs > this.nowMs) this.wakeAtMs = Math.min(this.wakeAtMs, timeMs);
    return timeMs <= this.nowMs;
  }

  wait(
    subject: Reference,
    reason: Reason,
    message: string,
    more: Partial<Pick<Wait, "release" | "causes" | "resting">> = {},
  ): void {
    this.waits.push({ ...Wait.create(), subject, reason, message, ...more });
  }

  /** Whether the operation has succeeded. Otherwise it is started, or retried, or waited for. */
  operate(wish: OperationWish): boolean {
    return this.operations.ensure(wish);
  }

  /** Whether a hook lets the cluster go on. One that blocks is not called again before its time, even after a restart. */
  ask(hook: HookName, toVersion = this.cluster.spec.version, fromVersion = this.status.previousVersion): boolean {
    const earlier = this.cluster.status.blockingHooks.find(
      (other) => other.hook === hook && other.toVersion === toVersion,
    );
    const reply =
      earlier && !this.hasPassed(earlier.retryAt?.getTime() ?? 0)
        ? undefined
        : this.#hooks({ hook, fromVersion, toVersion });
    if (reply && !reply.failed && reply.retryAfterSeconds === 0) return true;
    if (reply) {
      const retryAt = new Date(this.nowMs + (reply.failed ? RETRY_FAILED_HOOK_MS : reply.retryAfterSeconds * 1_000));
      this.hasPassed(retryAt.getTime());
      this.status.blockingHooks.push({ hook, toVersion, retryAt, message: reply.message, failed: reply.failed });
    } else if (earlier) this.status.blockingHooks.push(earlier);
    else this.wait(this.subject, "LifecycleHookBlocking", `the hook ${hook} is being called`);
    return false;
  }

  settleHook(hook: HookName): void {
    if (this.status.owedHooks.includes(hook) && this.ask(hook))
      this.status.owedHooks = this.status.owedHooks.filter((owed) => owed !== hook);
  }
}
