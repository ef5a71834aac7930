import { Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { findProgram, MissingProgramError } from "../../../../../libs/base/programs.js";
import { type Driver, type DriverPlan, type Goal, type Step, WaitError } from "../driver.js";
import type { PackageManager } from "../host/package-manager.js";

/** The programs that the network's drivers run, each with the names of its package in Debian and in Red Hat. */
const PACKAGES_OF_PROGRAM: Readonly<Record<string, readonly string[]>> = {
  nft: ["nftables"],
  ip: ["iproute2", "iproute"],
};

/**
 * Wraps a driver that runs without waiting for the packages driver. A missing program then counts as a wait, and not as
 * a failure, while the declared package with that program is still to be installed.
 */
export function awaitingPrograms(driver: Driver, manager: PackageManager): Driver {
  async function explain(error: unknown, { state }: Goal): Promise<unknown> {
    if (!(error instanceof MissingProgramError)) return error;
    const names = entryOf(PACKAGES_OF_PROGRAM, error.program) ?? [];
    const declared = names.find((name) => entryOf(state.packages, name)?.state === Presence.PRESENT);
    if (declared === undefined) return error;
    // The program is looked for again. Otherwise a package that was finished a moment ago would count as a broken one.
    const isInstalled = (await manager.installed()).get(declared)?.broken === false;
    if (isInstalled && !findProgram(error.program)) return error;
    return new WaitError(`it follows once the package ${declared} is installed`);
  }

  function withExplainedErrors(step: Step, goal: Goal): Step {
    const apply: Step["apply"] = (going) =>
      step.apply(going).catch(async (error: unknown) => {
        throw await explain(error, goal);
      });
    return { ...step, apply };
  }

  return {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      try {
        const plan = await driver.plan(goal);
        return { ...plan, steps: plan.steps.map((step) => withExplainedErrors(step, goal)) };
      } catch (error) {
        const cause = await explain(error, goal);
        if (!(cause instanceof WaitError)) throw cause;
        return { steps: [], blocked: [{ target: "", message: cause.message, waiting: true }] };
      }
    },
  };
}
