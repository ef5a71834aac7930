// Checks a group whose provider uses existing hosts, and so cannot start a new machine whenever it needs one.
import { deepEqual } from "fast-equals";
import { type Host, type MachineSpec, type ProviderSpec, StrategyType } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../../api/labels.js";
import { rollingLimits } from "../../cluster/amounts.js";
import type { Blueprint, WantedGroup } from "../../cluster/blueprint.js";
import { fieldsNeedingReplacement } from "../../machine/in-place.js";
import { isUnused, suits } from "../../machine/spare-hosts.js";
import type { Field } from "../../manifest/field.js";
import { listedHostsOf } from "../../providers/index.js";
import type { RunningCluster } from "../../rules/running-cluster.js";
import type { AdmissionWorld } from "../../rules/world.js";

export type StaticGroup = Readonly<{ group: WantedGroup; template: MachineSpec; provider: ProviderSpec }>;

async function hasMachineToReplace(
  { cluster }: Blueprint,
  { group, template }: StaticGroup,
  world: AdmissionWorld,
): Promise<boolean> {
  const { project, name } = cluster.metadata;
  const hosts = await world.allStored(kinds.host, project);
  const hostsByName = new Map(hosts.map((host) => [host.metadata.name, host]));
  const machines = await world.allStored(kinds.machine, project);
  return machines.some((machine) => {
    const isInGroup = machine.metadata.labels[CLUSTER_LABEL] === name && groupOf(machine) === group.name;
    return isInGroup && fieldsNeedingReplacement(machine, hostsByName.get(machine.metadata.name), template).length > 0;
  });
}

/** A host that the Provider lists counts as spare even before it has enrolled. */
function hasSpareHost(hosts: readonly Whole<Host>[], { template, provider }: StaticGroup): boolean {
  const enrolled = new Set(hosts.map(({ metadata }) => metadata.name));
  const notYetEnrolled = Object.entries(listedHostsOf(provider)).filter(([name]) => !enrolled.has(name));
  return (
    hosts.some((host) => isUnused(host) && suits(template, host.metadata.labels)) ||
    notYetEnrolled.some(([, { labels }]) => suits(template, labels))
  );
}

/** Refuses a change that replaces the group's machines if there is no spare host for its first step. */
export async function checkStaticGroup(
  blueprint: Blueprint,
  staticGroup: StaticGroup,
  running: RunningCluster | undefined,
  field: Field,
  world: AdmissionWorld,
): Promise<void> {
  const { group, template } = staticGroup;
  if (template.hostSelector === undefined) {
    field.report(`Provider ${template.provider} is static, so the class needs a machine.hostSelector`);
    return;
  }
  const stored = running?.groups.get(group.name)?.record;
  if (stored === undefined || stored.status.replicas === 0) return;

  const { strategy } = blueprint.settingsOf(group, true);
  const replicas = group.topology.replicas ?? stored.spec.replicas;
  const { surge, unavailable } = rollingLimits(strategy, replicas);
  const addsBeforeRemoving = surge > 0 && unavailable === 0 && replicas >= stored.status.replicas;
  if (!addsBeforeRemoving) return;

  const version = group.topology.version || blueprint.cluster.spec.version;
  const upgradesByReplacing =
    strategy.type === StrategyType.ROLLING_UPDATE && !group.deferred && version !== stored.spec.version;
  const templateChanges = !deepEqual(template, stored.spec.template);
  const replacesMachines =
    upgradesByReplacing || (templateChanges && (await hasMachineToReplace(blueprint, staticGroup, world)));
  if (!replacesMachines) return;

  const hosts = await world.allStored(kinds.host, blueprint.cluster.metadata.project);
  if (!hasSpareHost(hosts, staticGroup)) {
    const remedy = "enrol one, or set strategy.maxSurge to 0";
    field.report(`this replaces its machines, and no spare host is there to surge to; ${remedy}`);
  }
}
