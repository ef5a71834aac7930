import { Change } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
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

/** Returns what the drivers would do now. What they could not do is listed with the action `blocked`. */
export async function preview(system: HostSystem, goal: Goal): Promise<{ changes: Change[]; warnings: string[] }> {
  const changes: Change[] = [];
  const warnings: string[] = [];
  for (const driver of Object.values(createPipelines(system)).flat()) {
    const plan = await planOf(driver, goal);
    const steps = plan.steps.filter(({ quiet }) => !quiet);
    const blocked = (plan.blocked ?? []).map(({ target, message }) => ({ action: "blocked", target, detail: message }));

    for (const planned of [...steps, ...(plan.expected ?? []), ...blocked]) changes.push(changeOf(driver, planned));
    warnings.push(...(plan.warnings ?? []));
  }
  return { changes, warnings };
}
