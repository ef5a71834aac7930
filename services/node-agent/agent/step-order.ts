// Keeps a step waiting while an entry that it depends on is not as it should be.
import type { Change, HostProblem, HostProfileSpec } from "../../../libs/api/index.js";
import { entryId, parseEntryId } from "../../../libs/model/profile/entries.js";
import { type Dependency, type EntryOrder, orderOf } from "../../../libs/model/profile/order.js";
import type { Driver, DriverPlan, Step } from "./drivers/driver.js";

/** A step that the agent is allowed to take, and that waits for other entries. */
export type HeldStep = Readonly<{ driver: Driver; step: Step; waitsFor: readonly string[] }>;

/** Why a step waits in the end: for an entry that has failed, for one that needs a permit, or only for its turn. */
export type HoldCause = Readonly<{ kind: "failed" | "pending" | "turn"; id: string }>;

const orders = new WeakMap<HostProfileSpec, EntryOrder>();

function dependenciesIn(state: HostProfileSpec): EntryOrder["dependencies"] {
  const order = orders.get(state) ?? orderOf(state);
  orders.set(state, order);
  return order.dependencies;
}

function isUnmetIn({ steps, blocked = [], missing = [] }: DriverPlan, key: string, { until }: Dependency): boolean {
  // A problem with no target is that of a driver which cannot observe the host at all.
  const isBlocked = blocked.some(({ target }) => target === key || target === "");
  const differs = isBlocked || steps.some(({ target, quiet }) => target === key && !quiet);
  return differs && (until === "it has converged" || missing.includes(key));
}

/** Follows the plans of all drivers through one pass. */
export class StepOrder {
  readonly #state: HostProfileSpec;
  readonly #plans: Map<Driver, DriverPlan>;
  /** The drivers that have not planned since a step of this pass has changed the host. */
  readonly #outdated = new Set<Driver>();

  constructor(state: HostProfileSpec, plans: Iterable<readonly [Driver, DriverPlan]>) {
    this.#state = state;
    this.#plans = new Map(plans);
  }

  notePlan(driver: Driver, plan: DriverPlan): void {
    this.#plans.set(driver, plan);
    this.#outdated.delete(driver);
  }

  /** A step's success can give the drivers after it something to do, such as a restart. */
  noteProgress(driver: Driver): void {
    const drivers = [...this.#plans.keys()];
    for (const later of drivers.slice(drivers.indexOf(driver) + 1)) this.#outdated.add(later);
  }

  /** Returns the ids of the entries that the step has to wait for. */
  unmetDependencies({ area }: Driver, { target, quiet }: Step): string[] {
    if (quiet) return [];
    const dependencies = dependenciesIn(this.#state).get(entryId(area, target)) ?? [];
    return dependencies.filter((dependency) => this.#isUnmet(dependency)).map(({ id }) => id);
  }

  #isUnmet(dependency: Dependency): boolean {
    const { noun, key = "" } = parseEntryId(dependency.id) ?? {};
    return [...this.#plans].some(([driver, plan]) => {
      if (driver.area !== noun) return false;
      const mayHaveNewWork = this.#outdated.has(driver) && dependency.until === "it has converged";
      return mayHaveNewWork || isUnmetIn(plan, key, dependency);
    });
  }
}

/** Follows what a step waits for through the other held steps, to an entry that has failed or that needs a permit. */
export function causeOfHold(
  { waitsFor }: HeldStep,
  allHeld: readonly HeldStep[],
  { problems, pending }: Readonly<{ problems: readonly HostProblem[]; pending: readonly Change[] }>,
): HoldCause {
  const awaited = new Set(waitsFor);
  // A Set's iterator also visits the items that are added meanwhile.
  for (const id of awaited) {
    const held = allHeld.filter(({ driver, step }) => entryId(driver.area, step.target) === id);
    for (const next of held.flatMap((each) => each.waitsFor)) awaited.add(next);
  }

  const concerns = (id: string, { area, target }: Readonly<{ area: string; target: string }>): boolean =>
    target === "" ? id.startsWith(`${area} `) : id === entryId(area, target);
  const failed = [...awaited].find((id) => problems.some((problem) => !problem.waiting && concerns(id, problem)));
  if (failed) return { kind: "failed", id: failed };
  const needsPermit = [...awaited].find((id) => pending.some((change) => concerns(id, change)));
  return needsPermit ? { kind: "pending", id: needsPermit } : { kind: "turn", id: waitsFor[0] ?? "" };
}
