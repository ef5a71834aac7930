// Gathers what the profile and the notes say of each unit, under however many names they know it.

import { type HostProfileSpec, Presence, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { groupBy } from "../../../../../libs/base/order.js";
import type { Goal } from "../driver.js";
import { declaredSshdPorts, SSH_SOCKET } from "./sshd-ports.js";
import { type NamedStatus, observeUnits, socketToRestart, type UnitSystem } from "./units.js";

/** A systemd unit that the services driver is concerned with. */
export type Unit = Readonly<{
  /** Its name in steps and problems: the one that the profile declares, if any. */
  target: string;
  /** Each name under which it was looked up. */
  names: readonly string[];
  status: NamedStatus;
  wanted: ServiceState | undefined;
  /** The entries of the notes' `pendingRestarts` that a restart of this unit takes care of. */
  pendingRestarts: readonly string[];
  /** Whether the profile names it, or the service that it starts, at all. */
  isNamed: boolean;
  /** The stopped service that this socket, timer or path would start. */
  wouldStart?: string | undefined;
  /** Set if the profile contradicts itself about it. */
  conflict?: string | undefined;
}>;

/**
 * Returns the units that each entry restarts, by its id, such as `file PATH`. Absent entries are left out, because
 * their removal may have removed the unit too.
 */
export function restartLists({ packages, files, links, downloads }: HostProfileSpec): Map<string, readonly string[]> {
  const lists = new Map<string, readonly string[]>();
  for (const [area, entries] of Object.entries({ package: packages, file: files, link: links, download: downloads })) {
    for (const [name, { state, restart }] of Object.entries(entries)) {
      if (state !== Presence.ABSENT && restart.length > 0) lists.set(`${area} ${name}`, restart);
    }
  }
  return lists;
}

function namedUnits({ services, packages, files, links, downloads }: HostProfileSpec): Set<string> {
  const restarts = [packages, files, links, downloads].flatMap((entries) =>
    Object.values(entries).flatMap(({ restart }) => restart),
  );
  return new Set([...Object.keys(services), ...restarts]);
}

/** Observes the names, and returns one Unit for all names that are aliases of each other. */
async function lookUp(system: UnitSystem, state: HostProfileSpec, names: readonly string[]): Promise<Unit[]> {
  const statuses = await observeUnits(system, names);
  const named = namedUnits(state);
  const found = names.map((name, index) => ({ name, status: statuses[index] ?? { name } }));
  return [...groupBy(found, ({ status }) => status.name)].map(([ownName, group]): Unit => {
    const aliases = group.map(({ name }) => name);
    const declared = aliases.filter((name) => Object.hasOwn(state.services, name));
    const stateOf = (name: string): ServiceState | undefined => entryOf(state.services, name)?.state;
    const target = declared.find((name) => stateOf(name) === ServiceState.RUNNING) ?? declared[0] ?? ownName;
    const isStopped = (name: string): boolean => stateOf(name) === ServiceState.STOPPED;
    const contradicting = declared.find((name) => isStopped(name) !== isStopped(target));
    return {
      target,
      names: aliases,
      status: group[0]?.status ?? { name: ownName },
      wanted: stateOf(target),
      pendingRestarts: aliases.filter((name) => system.notes.values.pendingRestarts.includes(name)),
      isNamed: aliases.some((name) => named.has(name)),
      conflict:
        contradicting &&
        `${contradicting} is another name of this unit, and only one of them is declared stopped; remove one`,
    };
  });
}

/** The units found so far, by each one's own name. */
type Units = Map<string, Unit>;

async function addUnits(system: UnitSystem, state: HostProfileSpec, units: Units, names: string[]): Promise<void> {
  const unknown = [...new Set(names)].filter((name) => !units.has(name)).sort();
  for (const unit of await lookUp(system, state, unknown)) units.set(unit.status.name, unit);
}

/** Marks the sockets, timers and paths of a stopped service as stopped too, because they would start it again. */
async function stopTriggers(system: UnitSystem, state: HostProfileSpec, units: Units): Promise<void> {
  const stopped = [...units.values()].filter(({ wanted, conflict }) => wanted === ServiceState.STOPPED && !conflict);
  const triggers = stopped.flatMap(({ status }) => status.triggers ?? []);
  await addUnits(system, state, units, triggers);
  for (const service of stopped) {
    const own = (service.status.triggers ?? []).flatMap((name) => units.get(name) ?? []);
    const kept = own.find(({ wanted }) => wanted !== undefined && wanted !== ServiceState.STOPPED);
    if (kept) {
      const conflict = `it is declared stopped, but ${kept.target} is declared too and would start it; remove one`;
      units.set(service.status.name, { ...service, conflict });
      continue;
    }
    for (const trigger of own.filter(({ wanted }) => wanted === undefined)) {
      units.set(trigger.status.name, { ...trigger, wanted: ServiceState.STOPPED, wouldStart: service.target });
    }
  }
}

/** Moves a service's pending restarts to its socket, where that has to be restarted in its place. */
async function passRestartsToSockets(system: UnitSystem, state: HostProfileSpec, units: Units): Promise<void> {
  for (const service of [...units.values()]) {
    if (service.pendingRestarts.length === 0 || service.wanted === ServiceState.STOPPED) continue;
    const name = await socketToRestart(system, service.status);
    if (name === undefined) continue;
    await addUnits(system, state, units, [name]);
    const socket = units.get(name);
    if (socket === undefined || socket.wanted === ServiceState.STOPPED) continue;
    units.set(name, {
      ...socket,
      pendingRestarts: [...socket.pendingRestarts, ...service.pendingRestarts],
      isNamed: true,
    });
    units.set(service.status.name, { ...service, pendingRestarts: [] });
  }
}

/** A socket has to be there before its service starts, and has to be gone before that stops. */
function rankOf({ target, wouldStart }: Unit): number {
  return wouldStart !== undefined || target.endsWith(".socket") ? 0 : 1;
}

/** Observes every unit that the profile or the notes name, in the order in which they are to be acted on. */
export async function observeDeclaredUnits(system: UnitSystem, { state, returning }: Goal): Promise<Unit[]> {
  const { pendingRestarts, pendingStarts = {} } = system.notes.values;
  const units: Units = new Map();
  const noted = [...pendingRestarts, ...Object.keys(pendingStarts)];
  const sshSocket = declaredSshdPorts(state).length > 0 ? [SSH_SOCKET] : [];
  await addUnits(system, state, units, [...namedUnits(state), ...noted, ...sshSocket]);
  // A host that is given back gets each unit as it was found, such as a socket that listens for an inactive service.
  if (!returning) await stopTriggers(system, state, units);
  await passRestartsToSockets(system, state, units);
  return [...units.values()].sort((a, b) => rankOf(a) - rankOf(b));
}
