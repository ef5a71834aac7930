import { Change } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { groupBy } from "../../../../libs/base/order.js";
import { entryId } from "../../../../libs/model/profile/entries.js";
import { orderOf } from "../../../../libs/model/profile/order.js";
import type { Driver, DriverPlan, Goal, PlannedChange } from "../drivers/driver.js";
import type { HostSystem } from "./host-system.js";
import { createPipelines } from "./pipelines.js";

/** Describes a driver's planned change in the form of the API. */
export function changeOf({ area }: Driver, { action, target, detail, disruption, waves }: PlannedChange): Change {
  return Change.fromPartial({
    area,
    action,
    target,
    detail,
    disruptive: disruption !== undefined,
    needsDrain: disruption === "each-time",
    inWaves: waves !== undefined,
  });
}

/** Asks a driver for its plan. A driver that cannot observe the host is blocked as a whole. */
export function planOf(driver: Driver, goal: Goal): Promise<DriverPlan> {
  return driver
    .plan(goal)
    .catch((error: unknown) => ({ steps: [], blocked: [{ target: "", message: messageOf(error) }] }));
}

/** Moves each change behind those that it waits for, and otherwise keeps their order. */
function inOrderOfDependencies(changes: readonly Change[], goal: Goal): Change[] {
  const { dependencies } = orderOf(goal.state);
  const idOf = ({ area, target }: Change): string => entryId(area, target);
  const changesById = groupBy(changes, idOf);
  const visited = new Set<string>();
  const ordered = new Set<Change>();

  function addDependenciesOf(id: string): void {
    if (visited.has(id)) return;
    visited.add(id);
    for (const dependency of dependencies.get(id) ?? []) {
      addDependenciesOf(dependency.id);
      for (const change of changesById.get(dependency.id) ?? []) ordered.add(change);
    }
  }
  for (const change of changes) {
    addDependenciesOf(idOf(change));
    ordered.add(change);
  }
  return [...ordered];
}

/** Returns what the drivers would do now. What they could not do is listed with the action `blocked`. */
export async function preview(system: HostSystem, goal: Goal): Promise<{ changes: Change[]; warnings: string[] }> {
  const changes: Change[] = [];
  const warnings: string[] = [];
  for (const driver of Object.values(createPipelines(system)).flat()) {
    const plan = await planOf(driver, goal);
    const steps = plan.steps.filter(({ quiet }) => !quiet);
    const blocked = (plan.blocked ?? []).map(({ target, message }) => ({ action: "blocked", target, detail: message }));

    const all: PlannedChange[] = [...steps, ...(plan.expected ?? []), ...blocked];
    for (const planned of all) changes.push({ ...changeOf(driver, planned), diff: await planned.diff?.() });
    warnings.push(...(plan.warnings ?? []));
  }
  return { changes: inOrderOfDependencies(changes, goal), warnings };
}
