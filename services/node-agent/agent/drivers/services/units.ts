// Observes units under the names that a profile uses, and adds what only the agent's notes know.

import { entryOf } from "../../../../../libs/api/labels.js";
import type { Kernel } from "../host/kernel.js";
import type { Notes } from "../host/notes.js";
import type { ServiceManager } from "../host/service-manager.js";
import { hasCrashed, type UnitStatus } from "../host/unit-status.js";

export type UnitSystem = Readonly<{ services: ServiceManager; kernel: Kernel; notes: Notes }>;
export type NamedStatus = UnitStatus & Readonly<{ name: string }>;

/**
 * The SSH server is `ssh` in Debian and `sshd` in Red Hat. Debian has the second name only while the service is
 * enabled.
 */
const SSH_NAMES = new Map([
  ["ssh", "sshd"],
  ["sshd", "ssh"],
]);

/** Resolves to a status for each name, in order. A name that the host lacks stands for the unit whose alias it was. */
export async function findUnits(
  { services, notes }: Pick<UnitSystem, "services" | "notes">,
  units: readonly string[],
): Promise<NamedStatus[]> {
  const otherNameOf = (unit: string): string =>
    entryOf(notes.values.unitAliases ?? {}, unit) ?? SSH_NAMES.get(unit) ?? unit;
  const asked = [...new Set([...units, ...units.map(otherNameOf)])];
  const statuses = await services.observe(asked);
  const statusOf = (name: string): NamedStatus => ({ name, ...statuses[asked.indexOf(name)] });
  return units.map((unit) => {
    const own = statusOf(unit);
    const other = statusOf(otherNameOf(unit));
    return own.missing && !other.missing ? other : own;
  });
}

/** Like `findUnits`, but adds from the notes that a unit has run, which systemd forgets unless another refers to it. */
export async function observeUnits(system: UnitSystem, units: readonly string[]): Promise<NamedStatus[]> {
  const statuses = await findUnits(system, units);
  const { ranOnceIn = {} } = system.notes.values;
  if (!statuses.some(({ name }) => Object.hasOwn(ranOnceIn, name))) return statuses;
  const bootId = await system.kernel.bootId();
  return statuses.map((status) => {
    if (entryOf(ranOnceIn, status.name) !== bootId || status.missing || hasCrashed(status)) return status;
    // A timer may be running a one-time unit again, which does not undo its first run.
    if (status.oneTime) return { ...status, oneTime: { hasRun: true } };
    return status.isIdle ? { ...status, skipped: true } : status;
  });
}

export async function observeUnit(system: UnitSystem, unit: string): Promise<NamedStatus> {
  const [status = { name: unit }] = await observeUnits(system, [unit]);
  return status;
}

/**
 * Finds the socket that has to be restarted in place of the unit. Ubuntu makes the addresses of ssh.socket from sshd's
 * configuration. Other sockets stay open while their services restart, as that is what they are for.
 */
export async function socketToRestart(
  system: Pick<UnitSystem, "services" | "notes">,
  { name, triggers = [] }: NamedStatus,
): Promise<string | undefined> {
  const socket = `${name}.socket`;
  if (!SSH_NAMES.has(name) || !triggers.includes(socket)) return undefined;
  const [status] = await findUnits(system, [socket]);
  return status?.run || status?.failure ? socket : undefined;
}

/** Resolves to those of the units whose restart would interrupt something. */
export async function unitsInUse(
  system: Pick<UnitSystem, "services" | "notes">,
  units: readonly string[],
): Promise<string[]> {
  const statuses = await findUnits(system, units);
  const inUse = await Promise.all(statuses.map((status) => status.run ?? socketToRestart(system, status)));
  return units.filter((_, index) => inUse[index] !== undefined);
}
