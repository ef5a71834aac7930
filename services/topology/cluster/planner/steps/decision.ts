// Each part of the planner returns a decision, which is its share of the plan. Nothing happens until a plan is carried
// out.
import type {
  BackupStanding,
  BlockingHook,
  Claim,
  ClusterInfrastructure,
  ClusterStatus,
  Machine,
  MachineGroupStatus,
  MachineSpec,
  Operation,
  Reference,
  Wait,
} from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import type { NewEvent, Write } from "../../../../../libs/store/writes.js";
import type { HookQuestion } from "../facts/hook-replies.js";

/** One line of `oakum plan`, and one `Step` event. */
export type PlanStep = Readonly<{
  action: string;
  /** The kind of what `name` names. */
  kind: "Machine" | "Addon" | "Network";
  name: string;
  group: string;
  detail: string;
}>;

/** When decisions are combined, their lists are joined. */
type DecisionLists = {
  writes: Write;
  events: NewEvent;
  waits: Wait;
  steps: PlanStep;
  /** The cluster is planned again at the first of these that is still ahead. */
  wakeTimesMs: number;

  createMachines: Whole<Machine>;
  updateMachines: Whole<Machine>;
  destroyMachines: Whole<Machine>;

  startOperations: Whole<Operation>;
  removeOperations: Whole<Operation>;
  /** The names of the operations that a step still depends on. The others are removed as unused. */
  keepOperations: string;

  hookCalls: HookQuestion;
  /** The questions whose blocking reply is now recorded in `blockingHooks`. */
  recordedHookReplies: HookQuestion;
  blockingHooks: BlockingHook;
};

/** When decisions are combined, a later one's fields replace an earlier one's. */
type DecisionEdits = {
  clusterStatus: Partial<ClusterStatus>;
  backupStatus: Partial<BackupStanding>;
  /** By the machine's name. Undefined ends a claim. */
  claims: Readonly<Record<string, Claim | undefined>>;
  /** For the group that is being planned. `planGroup` turns it into a write. */
  groupStatus: Partial<MachineGroupStatus>;
  /** For the machine that is being planned. `planMember` turns it into an update. */
  machineSpec: Partial<MachineSpec>;
};

/** A decision in which every field is present. */
export type Combined = Readonly<
  { [Name in keyof DecisionLists]: readonly DecisionLists[Name][] } & DecisionEdits & {
      infrastructure: Whole<ClusterInfrastructure> | undefined;
    }
>;

export type Decision = Partial<Combined>;

export const NOTHING: Decision = {};

export function combine(decisions: readonly Decision[]): Combined {
  function join<Item>(listOf: (decision: Decision) => readonly Item[] | undefined): Item[] {
    const joined: Item[] = [];
    for (const decision of decisions) for (const item of listOf(decision) ?? []) joined.push(item);
    return joined;
  }
  function merge<Edit extends object>(editOf: (decision: Decision) => Edit | undefined): Partial<Edit> {
    const merged: Partial<Edit> = {};
    for (const decision of decisions) Object.assign(merged, editOf(decision));
    return merged;
  }
  return {
    writes: join(({ writes }) => writes),
    events: join(({ events }) => events),
    waits: join(({ waits }) => waits),
    steps: join(({ steps }) => steps),
    wakeTimesMs: join(({ wakeTimesMs }) => wakeTimesMs),
    createMachines: join(({ createMachines }) => createMachines),
    updateMachines: join(({ updateMachines }) => updateMachines),
    destroyMachines: join(({ destroyMachines }) => destroyMachines),
    startOperations: join(({ startOperations }) => startOperations),
    removeOperations: join(({ removeOperations }) => removeOperations),
    keepOperations: join(({ keepOperations }) => keepOperations),
    hookCalls: join(({ hookCalls }) => hookCalls),
    recordedHookReplies: join(({ recordedHookReplies }) => recordedHookReplies),
    blockingHooks: join(({ blockingHooks }) => blockingHooks),
    clusterStatus: merge(({ clusterStatus }) => clusterStatus),
    backupStatus: merge(({ backupStatus }) => backupStatus),
    claims: merge(({ claims }) => claims),
    groupStatus: merge(({ groupStatus }) => groupStatus),
    machineSpec: merge(({ machineSpec }) => machineSpec),
    infrastructure: decisions.findLast(({ infrastructure }) => infrastructure)?.infrastructure,
  };
}

export type WaitDetails = Readonly<{
  /** What people can do to end the wait. */
  remedy?: string | undefined;
  causes?: readonly Reference[] | undefined;
  /** This is true if the wait was asked for, so that it lasts until someone says otherwise. */
  resting?: boolean;
}>;

/** Says why something does not move. The cluster's status adds when the wait began. */
export function wait(subject: Reference, reason: Reason, message: string, details: WaitDetails = {}): Decision {
  const { remedy = "", causes = [], resting = false } = details;
  return { waits: [{ subject, reason, message, release: remedy, since: undefined, causes: [...causes], resting }] };
}

export function wakeAt(timeMs: number): Decision {
  return { wakeTimesMs: [timeMs] };
}

export function warning(subject: Reference, reason: string, message: string): Decision {
  return { events: [{ subject, reason, message, warning: true }] };
}
