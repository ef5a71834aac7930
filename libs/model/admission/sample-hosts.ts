// Lists the hosts on which a project's profiles are tried before they are stored.
import type { Cluster, ClusterClassSpec, Host } from "../../api/index.js";
import { type AnyResource, classRevisionName, type Kind, kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, groupOf, HOST_LABEL, type Labels } from "../../api/labels.js";
import { groupBy } from "../../base/order.js";
import { Blueprint, type WantedGroup } from "../cluster/blueprint.js";
import { fitsCost } from "../cluster/cost.js";
import { loadEnginesFor } from "../cluster/engines.js";
import { MAX_COST_STEPS } from "../manifest/limits.js";
import { SAMPLE_FACTS } from "../profile/host-view.js";

/** The resources of one project, either as they are stored or as an apply would leave them. */
export type ProjectState = Readonly<{
  name: string;
  get<T extends AnyResource>(kind: Kind<T>, name: string): Promise<T | undefined>;
  all<T extends AnyResource>(kind: Kind<T>): Promise<T[]>;
}>;

export type SampleHost = Readonly<{
  host: Whole<Host>;
  /** Says which host it is in a message, such as `on the host web-1`. */
  where: string;
  /** Whether it stands for a machine that has no host yet. */
  isMadeUp: boolean;
  cluster?: Whole<Cluster> | undefined;
}>;

export function madeUpHost(project: string, name: string, labels: Labels, profiles: readonly string[]): Whole<Host> {
  return kinds.host.complete({
    metadata: { project, name, labels: { ...labels, [HOST_LABEL]: name } },
    spec: { profiles: [...profiles] },
    status: { facts: SAMPLE_FACTS },
  });
}

async function classSpecOf({ spec }: Whole<Cluster>, project: ProjectState): Promise<ClusterClassSpec | undefined> {
  // A revision that is not stored is the one that this apply makes.
  const revision = await project.get(kinds.clusterClassRevision, classRevisionName(spec.class, spec.classRevision));
  return (revision ?? (await project.get(kinds.clusterClass, spec.class)))?.spec;
}

/** A patch that fails is reported by the checks of the cluster, and leaves the profiles as the class has them. */
function profilesOfGroup(blueprint: Blueprint, group: WantedGroup): string[] {
  let profiles = group.groupClass?.profiles ?? [];
  try {
    fitsCost(MAX_COST_STEPS, () => {
      ({ profiles } = blueprint.sectionOf(group, blueprint.cluster.spec.version, group.topology.replicas ?? 1));
    });
    return profiles;
  } catch {
    return profiles;
  }
}

/** Returns the hosts of a cluster's groups as they will be, and a made-up one for each group that has none yet. */
async function hostsOfCluster(
  cluster: Whole<Cluster>,
  stored: readonly Whole<Host>[],
  project: ProjectState,
): Promise<SampleHost[]> {
  const classSpec = await classSpecOf(cluster, project);
  if (classSpec === undefined) return [];
  await loadEnginesFor(classSpec);
  const blueprint = new Blueprint(cluster, classSpec);

  return blueprint.groups.flatMap((group): SampleHost[] => {
    const profiles = profilesOfGroup(blueprint, group);
    const { labels } = blueprint.settingsOf(group);
    const where = `in the group ${group.name} of Cluster ${cluster.metadata.name}`;
    const members = stored.filter((host) => groupOf(host) === group.name);
    if (members.length === 0) {
      const host = madeUpHost(project.name, `${cluster.metadata.name}-${group.name}`, labels, profiles);
      return [{ host, where, isMadeUp: true, cluster }];
    }
    return members.map(({ metadata, spec, status }) => {
      const fromGroup = metadata.owner ? { profiles } : { machineProfiles: profiles };
      const relabelled = { ...metadata, labels: { ...metadata.labels, ...labels } };
      return {
        host: { metadata: relabelled, spec: { ...spec, ...fromGroup }, status },
        where,
        isMadeUp: false,
        cluster,
      };
    });
  });
}

export async function sampleHostsOf(project: ProjectState): Promise<SampleHost[]> {
  const clusterOf = ({ metadata }: AnyResource): string => metadata.labels[CLUSTER_LABEL] ?? "";
  const hostsByCluster = groupBy(await project.all(kinds.host), clusterOf);
  const standalone = hostsByCluster.get("") ?? [];
  const samples = standalone.map(
    (host): SampleHost => ({ host, where: `on the host ${host.metadata.name}`, isMadeUp: false }),
  );

  const enrolled = new Set(standalone.map(({ metadata }) => metadata.name));
  for (const machine of await project.all(kinds.machine)) {
    const { name, labels } = machine.metadata;
    if (clusterOf(machine) !== "" || enrolled.has(name)) continue;
    const host = madeUpHost(project.name, name, labels, machine.spec.profiles);
    samples.push({ host, where: `on the machine ${name}`, isMadeUp: true });
  }
  for (const cluster of await project.all(kinds.cluster)) {
    if (cluster.metadata.deletingSince) continue;
    samples.push(...(await hostsOfCluster(cluster, hostsByCluster.get(cluster.metadata.name) ?? [], project)));
  }
  return samples;
}
