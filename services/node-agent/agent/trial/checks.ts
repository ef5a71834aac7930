// The checks that show whether a host works: its services, its probes, and the health checks of its ingresses.
import { type HostProblem, type Probe, ServiceState } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import type { Goal } from "../drivers/driver.js";
import { isAtRest, isUp, type UnitStatus } from "../drivers/host/unit-status.js";
import { activeProbes, digestOfProbe } from "../drivers/probes/probes.js";
import { hasPrivateText } from "../drivers/redaction.js";
import { observeUnits } from "../drivers/services/units.js";
import type { HostSystem } from "../system/host-system.js";

/** The result of checking one thing once. */
export type HealthCheck = Readonly<{
  /** The id of a probe includes a digest, so a probe that is declared differently is another check. */
  id: string;
  area: string;
  target: string;
  /** This is undefined if the check passed. */
  failure?: string | undefined;
  /** For a service, the id of its current run. */
  run?: string | undefined;
}>;

export type FailedCheck = HealthCheck & Readonly<{ failure: string }>;

export function isFailing(check: HealthCheck): check is FailedCheck {
  return check.failure !== undefined;
}

export function describeFailure({ area, target, message }: Pick<HostProblem, "area" | "target" | "message">): string {
  const subject = `${area} ${target}`.trim();
  return `${subject}: ${message}`;
}

export function idOfProbe(area: string, name: string, probe: Probe): string {
  return `${area} ${name} ${digestOfProbe(probe)}`;
}

function runProbes(system: HostSystem, goal: Goal, area: string, probes: [string, Probe][]): Promise<HealthCheck[]> {
  // A probe's program may quote a private file that it has read.
  const hideOutput = hasPrivateText(goal.state);
  return Promise.all(
    probes.map(async ([target, probe]) => ({
      id: idOfProbe(area, target, probe),
      area,
      target,
      failure: await system.probes.run(probe, { hideOutput }).then(() => undefined, messageOf),
    })),
  );
}

export function checkProbes(system: HostSystem, goal: Goal): Promise<HealthCheck[]> {
  return runProbes(system, goal, "probe", activeProbes(system.notes, goal.state));
}

function checkUnit(target: string, status: UnitStatus): HealthCheck {
  const cause = status.transition ? "it has not finished starting" : "it does not stay up";
  const failure = isUp(status) || isAtRest(status) ? undefined : cause;
  const run = status.oneTime ? undefined : status.run?.id;
  return { id: `service ${target}`, area: "service", target, failure, run };
}

async function checkServices(
  system: HostSystem,
  { state }: Goal,
  restarted: readonly string[],
): Promise<HealthCheck[]> {
  const declared = Object.keys(state.services).filter((unit) => state.services[unit]?.state === ServiceState.RUNNING);
  const undeclared = restarted.filter((unit) => !Object.hasOwn(state.services, unit));
  const units = [...declared, ...undeclared];
  const statuses = await observeUnits(system, units);

  return units.flatMap((unit, index) => {
    const status = statuses[index] ?? { name: unit };
    // A unit that cannot be started here at all is reported as a blocked step instead.
    if (status.masked || !system.services.available()) return [];
    // The change may have removed a unit that it did not declare.
    if (status.missing && undeclared.includes(unit)) return [];
    return checkUnit(unit, status);
  });
}

/** Runs all checks. `restarted` names further units that have to stay up. */
export async function checkHost(
  system: HostSystem,
  goal: Goal,
  restarted: readonly string[] = [],
): Promise<HealthCheck[]> {
  const checks = await Promise.all([
    checkServices(system, goal, restarted),
    checkProbes(system, goal),
    runProbes(system, goal, "ingress", sortedEntries(goal.ingressChecks ?? {})),
  ]);
  return checks.flat();
}
