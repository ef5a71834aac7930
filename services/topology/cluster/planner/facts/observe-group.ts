import { deepEqual } from "fast-equals";
import { GroupTopology, type MachineSet, type MachineSpec, StrategyType } from "../../../../../libs/api/index.js";
import { type Group, referenceTo, type Whole } from "../../../../../libs/api/kinds.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { durationMs } from "../../../../../libs/api/units.js";
import type { Blueprint, GroupSettings, WantedGroup } from "../../../../../libs/model/cluster/blueprint.js";
import { fieldsNeedingReplacement, fixedPartOf } from "../../../../../libs/model/machine/in-place.js";
import { canStopFirst, canTake, ownVolumesOf } from "../../../../../libs/model/machine/volumes.js";
import { claimedVersionOf, type GroupFacts, type Member } from "./facts.js";
import { observeMember } from "./observe-member.js";
import type { SnapshotIndex } from "./snapshot-index.js";

/** A group is in the cluster's spec, or is stored, or both. */
type GroupSource = Pick<GroupFacts, "name" | "kind" | "wanted" | "record">;

/** A group that has left the cluster's spec has only the default settings. */
function withDefaults(name: string): WantedGroup {
  const topology = GroupTopology.create();
  return { list: "deployments", name, path: [], topology, groupClass: undefined, deferred: false };
}

/** A set whose template differs only in what machines take in place is still the current one. */
function currentSetAmong(
  sets: readonly Whole<MachineSet>[],
  template: MachineSpec | undefined,
): Whole<MachineSet> | undefined {
  const exact = sets.find(({ spec }) => deepEqual(spec.template, template));
  return exact ?? sets.find(({ spec }) => deepEqual(fixedPartOf(spec.template), fixedPartOf(template)));
}

function mustBeReplaced(member: Member, record: Group | undefined, settings: GroupSettings): boolean {
  const template = record?.spec.template;
  if (template === undefined) return true;
  if (fieldsNeedingReplacement(member.machine, member.host, template).length > 0) return true;
  if (settings.strategy.type !== StrategyType.ROLLING_UPDATE) return false;
  return (claimedVersionOf(member) || member.version) !== record?.spec.version;
}

function hasVolumesFor(template: MachineSpec | undefined, { machine }: Member): boolean {
  return template !== undefined && ownVolumesOf(machine).some((volume) => canTake(template, volume));
}

function withoutSurge(settings: GroupSettings): GroupSettings {
  return { ...settings, strategy: { ...settings.strategy, maxSurge: "0" } };
}

export function observeGroup(index: SnapshotIndex, blueprint: Blueprint, source: GroupSource): GroupFacts {
  const { name, kind, wanted, record } = source;
  const template = record?.spec.template;
  const provider = template?.provider ?? wanted?.groupClass?.machine?.provider ?? "";
  const usesExistingHosts = index.snapshot.usesExistingHosts(provider);
  const isControlPlane = name === CONTROL_PLANE;
  const settings = blueprint.settingsOf(wanted ?? withDefaults(name), usesExistingHosts);
  const replicas = wanted ? (wanted.topology.replicas ?? record?.spec.replicas ?? 1) : 0;

  const terms = {
    minReadyMs: settings.minReady && durationMs(settings.minReady),
    deleteFirst: new Set(wanted?.topology.deleteFirst),
  };
  const machines = index.machinesByGroup.get(name) ?? [];
  const members = machines.map((machine) => observeMember(index, machine, terms));
  // The machines of a group that is being removed have no successors.
  const outdated = new Set(wanted ? members.filter((member) => mustBeReplaced(member, record, settings)) : []);

  const going = members.filter((member) => member.isLeaving || outdated.has(member));
  const handsOverVolumes =
    canStopFirst(isControlPlane, replicas) && going.some((member) => hasVolumesFor(template, member));
  const sets = index.snapshot.sets.filter(({ metadata }) => record && metadata.owner?.uid === record.metadata.uid);
  return {
    ...source,
    isControlPlane,
    usesExistingHosts,
    // A successor can have a machine's volumes only once that machine is gone, so none is made ahead.
    settings: handsOverVolumes ? withoutSurge(settings) : settings,
    replicas,
    reference: record && referenceTo(kind, record),
    currentSet: currentSetAmong(sets, template),
    sets,
    members,
    outdated,
    handsOverVolumes,
  };
}
