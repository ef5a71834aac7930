// Works out which machines an edit of one cluster destroys.
import { Destruction, DestructionCause, type Host, type Machine, MachineSpec, StrategyType } from "../../api/index.js";
import type { Group, Whole } from "../../api/kinds.js";
import { CONTROL_PLANE } from "../../api/labels.js";
import type { Blueprint } from "../cluster/blueprint.js";
import { fieldsNeedingReplacement } from "../machine/in-place.js";
import { canStopFirst, canTake, ownVolumesOf, type VolumePlace } from "../machine/volumes.js";
import { renderTemplate } from "../rules/group-template.js";

/** One stored group, with its machines that are not being deleted. */
export type RunningGroup = Readonly<{
  name: string;
  record: Group;
  machines: readonly Whole<Machine>[];
  usesExistingHosts: boolean;
  hostOf(machine: Whole<Machine>): Whole<Host> | undefined;
}>;

/** What a group is to become under one blueprint. */
type GroupTarget = Readonly<{ template: MachineSpec; version: string; replicas: number; isInPlace: boolean }>;

/** Returns undefined if the blueprint has no such group. */
function targetOf(blueprint: Blueprint, { name, record, usesExistingHosts }: RunningGroup): GroupTarget | undefined {
  const wanted = blueprint.groups.find((group) => group.name === name);
  if (wanted === undefined) return undefined;
  const replicas = wanted.topology.replicas ?? record.spec.replicas;
  const isInPlace = blueprint.settingsOf(wanted, usesExistingHosts).strategy.type === StrategyType.IN_PLACE;
  const version = wanted.topology.version || blueprint.cluster.spec.version;
  const { template = MachineSpec.create(), version: storedVersion } = record.spec;
  const unchanged = { template, version: storedVersion, replicas, isInPlace };

  // A deferred group keeps its template along with its version. The edit that ends the deferral is what replaces it.
  if (wanted.deferred && version !== storedVersion) return unchanged;
  try {
    const rendered = renderTemplate(blueprint, wanted, version, replicas, blueprint.infrastructure());
    return { template: rendered, version, replicas, isInPlace };
  } catch {
    // The controller leaves a cluster that it cannot render as it is, until an edit corrects it.
    return unchanged;
  }
}

function reasonsToReplace(machine: Whole<Machine>, group: RunningGroup, target: GroupTarget): string[] {
  const fields = fieldsNeedingReplacement(machine, group.hostOf(machine), target.template);
  const version = machine.status.version || (machine.spec.versions?.kubelet ?? "");
  return !target.isInPlace && version !== target.version ? [...fields, "version"] : fields;
}

/** A machine that never got an instance holds nothing, so correcting what made it fail needs no confirmation. */
const hasInstance = ({ status }: Whole<Machine>): boolean => status.instanceId !== "";
const namesOf = (machines: readonly Whole<Machine>[]): string[] => machines.map(({ metadata }) => metadata.name);
const distinct = (names: readonly string[]): string[] => [...new Set(names)];
const volumeNames = (volumes: readonly VolumePlace[]): string[] => distinct(volumes.map(({ name }) => name));

function planRemoval({ machines }: RunningGroup): Partial<Destruction> {
  return {
    cause: DestructionCause.GROUP_REMOVED,
    machines: namesOf(machines),
    count: machines.length,
    needsConfirmation: machines.some(hasInstance),
    keptVolumes: volumeNames(machines.filter(hasInstance).flatMap(ownVolumesOf)),
  };
}

function planReplacement(group: RunningGroup, before: GroupTarget, after: GroupTarget): Partial<Destruction> {
  // Machines that an earlier edit replaces were confirmed with that edit. Asking again would refuse even a pause.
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
    passedVolumes: volumeNames(passed),
    keptVolumes: volumeNames(volumes.filter((volume) => !passed.includes(volume))),
  };
}

/** The machines are named only if all of them go. Otherwise topology's planner chooses them later. */
function planScaleDown(group: RunningGroup, before: GroupTarget, after: GroupTarget): Partial<Destruction> {
  const notReplaced = group.machines.filter((machine) => reasonsToReplace(machine, group, after).length === 0);
  return {
    cause: DestructionCause.SCALED_DOWN,
    machines: after.replicas === 0 ? namesOf(notReplaced) : [],
    count: after.replicas < before.replicas ? Math.max(0, notReplaced.length - after.replicas) : 0,
    keptVolumes: volumeNames(notReplaced.flatMap(ownVolumesOf)),
  };
}

function planGroup(before: Blueprint, after: Blueprint, group: RunningGroup): Partial<Destruction>[] {
  const earlier = targetOf(before, group);
  // A group that an earlier edit removed may come back with other settings. Its machines were given up then.
  if (earlier === undefined) return [];
  const target = targetOf(after, group);
  if (target === undefined) return [planRemoval(group)];
  return [planReplacement(group, earlier, target), planScaleDown(group, earlier, target)];
}

/** Lists, for each group, the machines that are removed, replaced or scaled away. */
export function planDestructions(before: Blueprint, after: Blueprint, groups: readonly RunningGroup[]): Destruction[] {
  const { project, name: cluster } = after.cluster.metadata;
  // An edit cannot lift the protection and make use of that at once.
  const isProtected = before.cluster.spec.deletionProtection || after.cluster.spec.deletionProtection;

  const destructions: Destruction[] = [];
  for (const group of groups.filter(({ machines }) => machines.length > 0)) {
    for (const part of planGroup(before, after, group)) {
      const destruction = Destruction.fromPartial({ ...part, project, cluster, group: group.name });
      destruction.protected = isProtected && destruction.needsConfirmation;
      if (destruction.count > 0) destructions.push(destruction);
    }
  }
  return destructions;
}
