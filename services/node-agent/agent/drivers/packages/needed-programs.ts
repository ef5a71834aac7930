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
 * For a driver that does not wait for the packages to have their turn. A program that it misses is no failure while
 * the package with that program is still to be installed.
 */
export function awaitingPrograms(driver: Driver, manager: PackageManager): Driver {
  async function explain(error: unknown, { state }: Goal): Promise<unknown> {
    if (!(error instanceof MissingProgramError)) return error;
    const names = entryOf(PACKAGES_OF_PROGRAM, error.program) ?? [];
    const declared = names.find((name) => entryOf(state.packages, name)?.state === Presence.PRESENT);
    if (declared === undefined) return error;
    // Without the second look, a package that was finished a moment ago would count as a broken one.
    const isReady = (await manager.installed()).get(declared)?.broken === false && !findProgram(error.program);
    return isReady ? error : new WaitError(`it follows once the package ${declared} is installed`);
  }

  function patiently(step: Step, goal: Goal): Step {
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
        return { ...plan, steps: plan.steps.map((step) => patiently(step, goal)) };
      } catch (error) {
        const cause = await explain(error, goal);
        if (!(cause instanceof WaitError)) throw cause;
        return { steps: [], blocked: [{ target: "", message: cause.message, waiting: true }] };
      }
    },
  };
}
