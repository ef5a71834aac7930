// Which machines an edit of one cluster destroys.

import { Destruction, DestructionCause, type Host, type Machine, MachineSpec, StrategyType } from "../../api/index.js";
import type { Group, Whole } from "../../api/kinds.js";
import { CONTROL_PLANE } from "../../api/labels.js";
import type { Blueprint } from "../cluster/blueprint.js";
import { fieldsNeedingReplacement } from "../machine/in-place.js";
import { canStopFirst, canTake, ownVolumesOf } from "../machine/volumes.js";
import { renderTemplate } from "../rules/group-template.js";

/** One stored group, with its machines that are not being deleted. */
export type RunningGroup = Readonly<{
  name: string;
  record: Group;
  machines: readonly Whole<Machine>[];
  usesExistingHosts: boolean;
  hostOf(machine: Whole<Machine>): Whole<Host> | undefined;
}>;

/** What a group comes to under one blueprint. */
type Target = Readonly<{ template: MachineSpec; version: string; replicas: number; isInPlace: boolean }>;

/** Undefined if the blueprint has no such group. */
function targetOf(blueprint: Blueprint, { name, record, usesExistingHosts }: RunningGroup): Target | undefined {
  const wanted = blueprint.groups.find((group) => group.name === name);
  if (wanted === undefined) return undefined;
  const replicas = wanted.topology.replicas ?? record.spec.replicas;
  const isInPlace = blueprint.settingsOf(wanted, usesExistingHosts).strategy.type === StrategyType.IN_PLACE;
  const version = wanted.topology.version || blueprint.cluster.spec.version;
  const { template = MachineSpec.create(), version: storedVersion } = record.spec;
  const unchanged = { template, version: storedVersion, replicas, isInPlace };
  // A deferred group keeps its template with its version, so the edit that lets it go on is the one that replaces it.
  if (wanted.deferred && version !== storedVersion) return unchanged;
  try {
    const rendered = renderTemplate(blueprint, wanted, version, replicas, blueprint.infrastructure());
    return { template: rendered, version, replicas, isInPlace };
  } catch {
    // The controller leaves a cluster that it cannot render as it is, until an edit corrects it.
    return unchanged;
  }
}

function reasonsToReplace(machine: Whole<Machine>, group: RunningGroup, target: Target): string[] {
  const fields = fieldsNeedingReplacement(machine, group.hostOf(machine), target.template);
  const version = machine.status.version || (machine.spec.versions?.kubelet ?? "");
  return !target.isInPlace && version !== target.version ? [...fields, "version"] : fields;
}

/** A machine that never got an instance holds nothing, so correcting what made it fail needs no confirmation. */
const hasInstance = ({ status }: Whole<Machine>): boolean => status.instanceId !== "";
const namesOf = (machines: readonly Whole<Machine>[]): string[] => machines.map(({ metadata }) => metadata.name);
const distinct = (words: readonly string[]): string[] => [...new Set(words)];

function removal({ machines }: RunningGroup): Partial<Destruction> {
  return {
    cause: DestructionCause.GROUP_REMOVED,
    machines: namesOf(machines),
    count: machines.length,
    needsConfirmation: machines.some(hasInstance),
    keptVolumes: distinct(
      machines
        .filter(hasInstance)
        .flatMap(ownVolumesOf)
        .map(({ name }) => name),
    ),
  };
}

function replacement(group: RunningGroup, before: Target, after: Target): Partial<Destruction> {
  // Those that an earlier edit has doomed were confirmed then. Asking again would refuse even a pause.
  const machines = group.machines.filter(
    (machine) =>
      reasonsToReplace(machine, group, after).length > 0 && reasonsToReplace(machine, group, before).length === 0,
  );
  const started = machines.filter(hasInstance);
  const volumes = started.flatMap(ownVolumesOf);
  const stopsFirst = canStopFirst(group.name === CONTROL_PLANE, after.replicas);
  const passed = volumes.filter((volume) => stopsFirst && canTake(after.template, volume));
  const isInPlace = before.isInPlace || after.isInPlace;
  return {
    cause: DestructionCause.REPLACED,
    machines: namesOf(machines),
    count: machines.length,
    fields: distinct(machines.flatMap((machine) => reasonsToReplace(machine, group, after))),
    needsConfirmation: volumes.length > 0 || (isInPlace && started.length > 0),
    passedVolumes: distinct(passed.map(({ name }) => name)),
    keptVolumes: distinct(volumes.filter((volume) => !passed.includes(volume)).map(({ name }) => name)),
  };
}

/** Only topology's planner can name the machines, unless all of them go. */
function scaleDown(group: RunningGroup, before: Target, after: Target): Partial<Destruction> {
  const staying = group.machines.filter((machine) => reasonsToReplace(machine, group, after).length === 0);
  return {
    cause: DestructionCause.SCALED_DOWN,
    machines: after.replicas === 0 ? namesOf(staying) : [],
    count: after.replicas < before.replicas ? Math.max(0, staying.length - after.replicas) : 0,
    keptVolumes: distinct(staying.flatMap(ownVolumesOf).map(({ name }) => name)),
  };
}

function planGroup(before: Blueprint, after: Blueprint, group: RunningGroup): Partial<Destruction>[] {
  const earlier = targetOf(before, group);
  // A group that an earlier edit removed may come back with other settings. Its machines were given up then.
  if (earlier === undefined) return [];
  const target = targetOf(after, group);
  if (target === undefined) return [removal(group)];
  return [replacement(group, earlier, target), scaleDown(group, earlier, target)];
}

export function planDestructions(before: Blueprint, after: Blueprint, groups: readonly RunningGroup[]): Destruction[] {
  const { project, name: cluster } = after.cluster.metadata;
  // An edit cannot lift the protection and make use of that at once.
  const isProtected = before.cluster.spec.deletionProtection || after.cluster.spec.deletionProtection;
  return groups
    .filter(({ machines }) => machines.length > 0)
    .flatMap((group) =>
      planGroup(before, after, group).map((part) =>
        Destruction.fromPartial({
          ...part,
          project,
          cluster,
          group: group.name,
          protected: isProtected && part.needsConfirmation === true,
        }),
      ),
    )
    .filter(({ count }) => count > 0);
}
