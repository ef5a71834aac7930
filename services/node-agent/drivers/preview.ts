import { Change } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import type { Driver, Goal, Step } from "./driver.js";
import { type HostSystem, lanesOf } from "./host-system.js";

export function changeOf({ area }: Driver, { action, target, detail }: Omit<Step, "apply">): Change {
  return Change.fromPartial({ area, action, target, detail });
}

/** What the drivers would do now. What they could not do shows with the action `blocked`. */
export async function previewChanges(system: HostSystem, goal: Goal): Promise<Change[]> {
  const changes: Change[] = [];
  for (const driver of Object.values(lanesOf(system)).flat()) {
    const { steps, blocked } = await driver
      .plan(goal)
      .catch((error: unknown) => ({ steps: [], blocked: [{ target: "", message: messageOf(error) }] }));
    changes.push(...steps.map((step) => changeOf(driver, step)));
    changes.push(
      ...blocked.map(({ target, message }) => changeOf(driver, { action: "blocked", target, detail: message })),
    );
  }
  return changes;
}
