// The contract between the agent and its drivers. A driver observes one area of a host and returns the steps that would
// bring it to the goal. The agent decides which of those steps are taken, and when.

import { type Assignment, type HostProblem, HostProfileSpec } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";

/** What a host should be: the parts of an assignment that drivers read. */
export type Goal = Readonly<
  { state: HostProfileSpec } & Pick<Assignment, "clusterAddresses" | "selectedAddresses" | "proxyEnvironment"> &
    Partial<Pick<Assignment, "nodeNetwork" | "loan" | "returning" | "ingressChecks" | "startupTimeout">>
>;

export function goalOf({ state = HostProfileSpec.create(), ...rest }: Assignment): Goal {
  return { ...rest, state };
}

/**
 * Picks the part of a profile that a step carries out. While that part is the same as in the last permitted state, the
 * step only repairs drift.
 */
export type DeclarationSelector = (state: HostProfileSpec) => unknown;

/**
 * Marks a step that can interrupt service, and says what allows it. A permit within the budget always does.
 * - A selector: the step needs no new permit if it only repairs drift.
 * - `owed`: the step finishes something that was permitted, such as the restart after a file has changed.
 * - `permit`: the step needs a permit even to repair drift.
 * - `each-time`: the same, and a node has to be drained too.
 */
export type Disruption = "each-time" | "permit" | "owed" | DeclarationSelector;

/** One line of a plan. */
export type PlannedChange = Readonly<{
  /** A verb, such as `install`. */
  action: string;
  /** What the verb applies to, such as a package's name. */
  target: string;
  detail: string;
  disruption?: Disruption | undefined;
  /**
   * Marks a step that interrupts nothing if it is right, but does harm if it is wrong. It needs a permit unless it
   * repairs drift, and such permits go to one host first and then out in growing waves, however small the budget is.
   */
  waves?: DeclarationSelector | undefined;
  /** Resolves to how a file's text would change. Only a plan asks for that, so no status or event has it. */
  diff?: (() => Promise<string>) | undefined;
}>;

/** A planned change, with the function that makes it. */
export type Step = PlannedChange &
  Readonly<{
    /** Marks housekeeping that changes nothing declared, and so appears in no plan and no event. */
    quiet?: boolean;
    /** For a step that only sometimes changes something. It is called afterwards, and says whether to make an event. */
    hasChanged?(): boolean;
    /** The problem to report if the step is needed again and again, where the cause is not another program. */
    whenRepeated?: string | undefined;
    /** Marks a step that ends the agent, such as a reboot. It is taken only when nothing else is left to do. */
    final?: boolean;
    /**
     * Makes the change, and decides nothing: the next observation shows how far it got. `allowed` has all the driver's
     * steps that may go ahead, for steps that are quicker, or only valid, together.
     */
    apply(allowed: readonly Step[]): Promise<void>;
  }>;

/** A difference from the goal that no step can remove. */
export type Blocked = Omit<HostProblem, "area" | "waiting"> & Readonly<{ waiting?: boolean }>;

export type DriverPlan = Readonly<{
  steps: Step[];
  blocked?: Blocked[];
  /** The declared targets that do not exist yet. Steps that need one of them wait. */
  missing?: string[];
  /** Changes that are likely to follow from the steps. They are only shown in plans. */
  expected?: PlannedChange[];
  /** Called after the steps have been tried. Returns what they changed besides their targets, even if they failed. */
  sideEffects?(): PlannedChange[];
  /** How soon to plan again, if something is in progress whose end changes no watched path. */
  recheckInMs?: number | undefined;
  warnings?: string[];
  /** The paths whose change can mean drift, and so starts a pass. */
  watched?: string[];
  /** The units whose change can mean drift, but shows in no path. They are checked between passes. */
  polledUnits?: ObservedUnit[];
  observed?: HostObservation;
}>;

/** What drivers have seen that the host's status shows. */
export type HostObservation = Readonly<
  Partial<{
    firewallRules: string[];
    /** The installed version of each package. */
    versions: ReadonlyMap<string, string>;
    /** The current run of each unit that runs. */
    runs: ReadonlyMap<string, UnitRun>;
    /** The units that are declared to run, but do not run or keep crashing. */
    downUnits: ReadonlySet<string>;
    /** The units that have ended recently, and have yet to show that they stay up. */
    unsteadyUnits: readonly HostProblem[];
    swap: string;
    hostname: string;
  }>
>;

/** One run of a unit. The id changes with each start. */
export type UnitRun = Readonly<{ id: string; pid: number }>;

/** A unit, with as much of its status as shows whether it has drifted. */
export type ObservedUnit = Readonly<{
  name: string;
  status: Readonly<{ run?: UnitRun | undefined; enabled?: boolean | undefined }>;
}>;

/** Manages one area of a host. Converging and planning both use the same drivers. */
export interface Driver {
  /** The noun for its changes and problems, such as `package`. */
  readonly area: string;
  /** Observes the host afresh and compares it with the goal. It only reads. */
  plan(goal: Goal): Promise<DriverPlan>;
}

/** Thrown by a step that did not fail, but has to wait for something, such as another program's lock. */
export class WaitError extends Error {}

/** Lets several steps share one action, which runs when the first of them is applied. */
export function sharedAction(action: Step["apply"]): Step["apply"] {
  let started: Promise<void> | undefined;
  return (allowed) => {
    started ??= action(allowed);
    return started;
  };
}

/** Sorts the findings about single entries into the two lists of a plan. */
export function stepsAndBlocked(
  findings: readonly (Step | Blocked)[],
): Readonly<{ steps: Step[]; blocked: Blocked[] }> {
  return {
    steps: findings.filter((finding): finding is Step => "apply" in finding),
    blocked: findings.filter((finding): finding is Blocked => !("apply" in finding)),
  };
}

/** Plans each entry of an area by itself, in the order of their keys. One that cannot be observed is blocked alone. */
export async function planEach<Entry>(
  entries: Readonly<Record<string, Entry>>,
  planEntry: (key: string, entry: Entry) => Promise<Step | Blocked | undefined>,
): Promise<Readonly<{ steps: Step[]; blocked: Blocked[] }>> {
  const findings = await Promise.all(
    sortedEntries(entries).map(([target, entry]) =>
      planEntry(target, entry).catch((error: unknown) => ({ target, message: messageOf(error) })),
    ),
  );
  return stepsAndBlocked(findings.filter((finding) => finding !== undefined));
}

/** Returns the targets that are blocked, or that one of these actions would bring into being. */
export function missingTargets({ steps, blocked = [] }: DriverPlan, ...actions: string[]): string[] {
  return [...steps.filter(({ action }) => actions.includes(action)), ...blocked].map(({ target }) => target);
}
