import { type MachineSpec, type Strategy, StrategyType } from "../api/index.js";
import { CONTROL_PLANE } from "../api/labels.js";

/** Whether a group's machines take a new `bootstrap` as they run. The others are replaced for it. */
export function reconfiguresInPlace(group: string, { strategy }: Readonly<{ strategy: Strategy }>): boolean {
  return group === CONTROL_PLANE || strategy.type === StrategyType.IN_PLACE;
}

/** What only a new machine can have, even in such a group. */
export function fixedPartOf(template: MachineSpec | undefined): MachineSpec | undefined {
  return template && { ...template, bootstrap: undefined };
}

/** Starts the error of a change that was tried and taken back. Trying it again would only cost another outage. */
export const UNDONE = "it was undone, as ";
