// A change of an entry's declaration shows in the digest of a command that reacts to it. A repair of drift does not, so
// each step on such an entry also leaves a note.
import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import { entryId } from "../../../../../libs/model/profile/entries.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { Notes } from "../host/notes.js";

function commandsReactingTo(id: string, { commands }: HostProfileSpec): string[] {
  return Object.keys(commands).filter((name) => commands[name]?.onChange.includes(id));
}

export function withTriggers(driver: Driver, notes: Notes): Driver {
  return {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      const plan = await driver.plan(goal);
      const commandsOf = ({ target, quiet }: Step): string[] =>
        quiet ? [] : commandsReactingTo(entryId(driver.area, target), goal.state);
      if (plan.steps.every((step) => commandsOf(step).length === 0)) return plan;

      // A driver recognises its own steps among the allowed ones, so it is given the originals.
      const originals = new Map<Step, Step>();
      for (const step of plan.steps) {
        const apply: Step["apply"] = (allowed) =>
          notes.addBefore("pendingCommands", commandsOf(step), () =>
            step.apply(allowed.flatMap((each) => originals.get(each) ?? [])),
          );
        const reactions = commandsOf(step).map((name) => `then run ${name}`);
        const detail = [step.detail, ...reactions].filter(Boolean).join("; ");
        originals.set({ ...step, detail, apply }, step);
      }
      return { ...plan, steps: [...originals.keys()] };
    },
  };
}
