import { Change } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { Driver, DriverPlan, Goal, Line } from "../drivers/driver.js";
import { type HostSystem, lanesOf } from "./host-system.js";

export function changeOf({ area }: Driver, { action, target, detail, disruption, waves }: Line): Change {
  const disruptive = disruption !== undefined;
  const needsDrain = disruption === "each-time";
  return Change.fromPartial({ area, action, target, detail, disruptive, needsDrain, inWaves: waves !== undefined });
}

/** A driver that cannot look at the host is blocked as a whole. */
export function planOf(driver: Driver, goal: Goal): Promise<DriverPlan> {
  return driver
    .plan(goal)
    .catch((error: unknown) => ({ steps: [], blocked: [{ target: "", message: messageOf(error) }] }));
}

/** What the drivers would do now. What they could not do shows with the action `blocked`. */
export async function preview(system: HostSystem, goal: Goal): Promise<{ changes: Change[]; warnings: string[] }> {
  const changes: Change[] = [];
  const warnings: string[] = [];
  for (const driver of Object.values(lanesOf(system)).flat()) {
    const { steps, expected = [], blocked = [], warnings: own = [] } = await planOf(driver, goal);
    const lines = blocked.map(({ target, message }) => ({ action: "blocked", target, detail: message }));
    changes.push(
      ...[...steps.filter(({ quiet }) => !quiet), ...expected, ...lines].map((line) => changeOf(driver, line)),
    );
    warnings.push(...own);
  }
  return { changes, warnings };
}
