import { type Assignment, type HostProblem, HostProfileSpec } from "../../../../libs/api/index.js";

/** What a host should be. */
export type Goal = Readonly<
  { state: HostProfileSpec } & Pick<Assignment, "clusterAddresses" | "selectedAddresses" | "proxyEnvironment"> &
    Partial<Pick<Assignment, "nodeNetwork" | "loan" | "returning" | "ingressChecks" | "startupTimeout">>
>;

export function goalOf({ state = HostProfileSpec.create(), ...rest }: Assignment): Goal {
  return { ...rest, state };
}

/**
 * What lets a step that can interrupt service go ahead. Always a permit; and for a function, also an
 * earlier one, if the part of the profile that it picks was the same then. `owed` finishes what was permitted.
 * `permit` and `each-time` need a permit that is within the budget, even to undo drift, and `each-time` a drain too.
 */
export type Disruption = "each-time" | "permit" | "owed" | DeclarationSelector;

/** Picks the part of a profile that a step carries out. While that part is as last permitted, the step only undoes drift. */
export type DeclarationSelector = (state: HostProfileSpec) => unknown;

export type PlannedChange = Readonly<{
  action: string;
  target: string;
  detail: string;
  disruption?: Disruption | undefined;
  /**
   * Set on a step that interrupts nothing if it is right, but does harm if it is wrong. It needs a permit unless it
   * undoes drift, and such permits go to one host first and then in growing waves, however small the budget is.
   */
  waves?: DeclarationSelector | undefined;
}>;

export type Step = PlannedChange &
  Readonly<{
    /** Housekeeping that changes nothing declared, and so is in no plan and no event. */
    quiet?: boolean;
    /** For a quiet step that only sometimes changes something. It is asked afterwards, and true makes it an event. */
    hasChanged?(): boolean;
    /** What it means if the step has to be taken again and again, where that is not a fight with another program. */
    whenRepeated?: string | undefined;
    /** The agent does not outlive it. It is taken only when nothing else is left to do. */
    final?: boolean;
    /**
     * Makes no decisions: the next observation sees how far it got. `going` is every step of the
     * driver that may go ahead, for those that are quicker or only valid together.
     */
    apply(going: readonly Step[]): Promise<void>;
  }>;

export type Blocked = Omit<HostProblem, "area" | "waiting"> & Readonly<{ waiting?: boolean }>;

export type DriverPlan = Readonly<{
  steps: Step[];
  /** What differs but has no step that could mend it. */
  blocked?: Blocked[];
  /** What is likely to follow from the steps, for plans. */
  expected?: PlannedChange[];
  /** Called once the steps have been tried: what they changed besides their own targets, even if they failed. */
  sideEffects?(): PlannedChange[];
  /** How soon to look again, where something is under way whose end no path announces. */
  recheckInMs?: number | undefined;
  warnings?: string[];
  /** Paths whose change can mean drift. */
  watched?: string[];
  observed?: HostObservation;
}>;

/** What a plan saw that the host's status shows. */
export type HostObservation = Readonly<
  Partial<{
    firewallRules: string[];
    versions: ReadonlyMap<string, string>;
    /** For each unit that runs, what tells this run from others. */
    runs: ReadonlyMap<string, UnitRun>;
    /** The units that are declared to run, and do not or keep ending. */
    downUnits: ReadonlySet<string>;
    /** The units that have ended of late, and have yet to show that they stay up. */
    unsteadyUnits: readonly HostProblem[];
    swap: string;
    hostname: string;
  }>
>;
export type UnitRun = Readonly<{ id: string; pid: number }>;

/** Looks after one area of a host. The agent, and every plan, go through the same drivers. */
export interface Driver {
  readonly area: string;
  /** Observes the host afresh and compares. It only reads. */
  plan(goal: Goal): Promise<DriverPlan>;
}

/** Thrown by a step that did not fail, but has to wait for something, such as another program's lock. */
export class WaitError extends Error {}

/** Lets several steps share one action, which runs when the first of them is applied. */
export function sharedAction(action: Step["apply"]): Step["apply"] {
  let started: Promise<void> | undefined;
  return (going) => {
    started ??= action(going);
    return started;
  };
}
