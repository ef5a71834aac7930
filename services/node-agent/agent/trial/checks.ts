import { type Probe, ServiceState } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { isPrivate } from "../drivers/discretion.js";
import type { Goal } from "../drivers/driver.js";
import { isAtRest, isUp } from "../drivers/host/unit-status.js";
import { activeProbes, digestOfProbe } from "../drivers/probes/probes.js";
import { observeUnits } from "../drivers/services/units.js";
import type { HostSystem } from "../system/host-system.js";

/** One look at one thing that shows whether the host works. */
export type Check = Readonly<{
  /** A probe that is declared differently is another check. */
  id: string;
  area: string;
  target: string;
  /** Undefined if it passes. */
  failure?: string | undefined;
  /** For a service, what tells this run from the next. */
  run?: string | undefined;
}>;

export function describeFailure({
  area,
  target,
  message,
}: Readonly<Record<"area" | "target" | "message", string>>): string {
  return `${`${area} ${target}`.trim()}: ${message}`;
}

export function idOfProbe(area: string, name: string, probe: Probe): string {
  return `${area} ${name} ${digestOfProbe(probe)}`;
}

function runProbes(system: HostSystem, goal: Goal, area: string, probes: [string, Probe][]): Promise<Check[]> {
  // A program may quote a file that it has read.
  const discreet = Object.values(goal.state.files).some(isPrivate);
  return Promise.all(
    probes.map(async ([target, probe]) => ({
      id: idOfProbe(area, target, probe),
      area,
      target,
      failure: await system.probes.run(probe, { discreet }).then(() => undefined, messageOf),
    })),
  );
}

export function checkProbes(system: HostSystem, goal: Goal): Promise<Check[]> {
  return runProbes(system, goal, "probe", activeProbes(system.notes, goal.state));
}

async function checkServices(system: HostSystem, { state }: Goal, restarted: readonly string[]): Promise<Check[]> {
  const declared = Object.keys(state.services).filter((unit) => state.services[unit]?.state === ServiceState.RUNNING);
  const units = [...declared, ...restarted.filter((unit) => !Object.hasOwn(state.services, unit))];
  const statuses = await observeUnits(system, units);
  return units.flatMap((target, index) => {
    const status = statuses[index] ?? { name: target };
    const { run, oneTime, missing, masked, transition } = status;
    // That it cannot be started here at all is reported as a step that is blocked.
    if (masked || !system.services.available()) return [];
    // The change may have removed a unit that it did not declare.
    if (missing && !declared.includes(target)) return [];
    const cause = transition ? "it has not finished starting" : "it does not stay up";
    const failure = isUp(status) || isAtRest(status) ? undefined : cause;
    return { id: `service ${target}`, area: "service", target, failure, run: oneTime ? undefined : run?.id };
  });
}

/** Its services, its ingresses' checks and its probes. `restarted` are further units that have to stay up. */
export async function checkHost(system: HostSystem, goal: Goal, restarted: readonly string[] = []): Promise<Check[]> {
  const checks = await Promise.all([
    checkServices(system, goal, restarted),
    checkProbes(system, goal),
    runProbes(system, goal, "ingress", sortedEntries(goal.ingressChecks ?? {})),
  ]);
  return checks.flat();
}
