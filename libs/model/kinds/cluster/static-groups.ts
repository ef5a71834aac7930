import { deepEqual } from "fast-equals";
import { type MachineSpec, type ProviderSpec, StrategyType } from "../../../api/index.js";
import { kinds } from "../../../api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../../api/labels.js";
import { rollingLimits } from "../../cluster/amounts.js";
import type { Blueprint, WantedGroup } from "../../cluster/blueprint.js";
import { fieldsNeedingReplacement } from "../../machine/in-place.js";
import { isUnused, suits } from "../../machine/spare-hosts.js";
import type { Field } from "../../manifest/field.js";
import { listedHostsOf } from "../../providers/index.js";
import type { RunningCluster } from "../../rules/running-cluster.js";
import type { World } from "../../rules/world.js";

export type StaticGroup = Readonly<{ group: WantedGroup; template: MachineSpec; provider: ProviderSpec }>;

/** Refuses a change that replaces a static group's machines and could not take its first step. */
export async function checkStaticGroup(
  blueprint: Blueprint,
  { group, template, provider }: StaticGroup,
  running: RunningCluster | undefined,
  field: Field,
  world: World,
): Promise<void> {
  if (template.hostSelector === undefined)
    return field.report(`Provider ${template.provider} is static, so the class needs a machine.hostSelector`);
  const record = running?.groups.get(group.name)?.record;
  if (record === undefined || record.status.replicas === 0) return;
  const { strategy } = blueprint.settingsOf(group, true);
  const version = group.topology.version || blueprint.cluster.spec.version;
  const rolls = strategy.type === StrategyType.ROLLING_UPDATE && !group.deferred && version !== record.spec.version;
  const replicas = group.topology.replicas ?? record.spec.replicas;
  const { surge, unavailable } = rollingLimits(strategy, replicas);
  const needsSpare = surge > 0 && unavailable === 0 && replicas >= record.status.replicas;
  if (!needsSpare || (!rolls && deepEqual(template, record.spec.template))) return;

  const { project, name: cluster } = blueprint.cluster.metadata;
  const hosts = await world.allStored(kinds.host, project);
  const hostsByName = new Map(hosts.map((host) => [host.metadata.name, host]));
  const replacesAny = (await world.allStored(kinds.machine, project)).some(
    (machine) =>
      machine.metadata.labels[CLUSTER_LABEL] === cluster &&
      groupOf(machine) === group.name &&
      fieldsNeedingReplacement(machine, hostsByName.get(machine.metadata.name), template).length > 0,
  );
  if (!rolls && !replacesAny) return;

  const coming = Object.entries(listedHostsOf(provider)).flatMap(([name, { labels }]) =>
    hosts.some(({ metadata }) => metadata.name === name) ? [] : [labels],
  );
  const spare = [...hosts.filter(isUnused).map(({ metadata }) => metadata.labels), ...coming];
  if (!spare.some((labels) => suits(template, labels)))
    field.report(
      "this replaces its machines, and no spare host is there to surge to; enrol one, or set strategy.maxSurge to 0",
    );
}
