import { LATEST } from "../../../libs/admission/rules/cluster.js";
import { type Cluster, type ClusterClassSpec, MachineSpec } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

export type WantedGroup = Readonly<{ name: string; replicas: number; template: MachineSpec }>;

export function wantedRevision({ spec }: Whole<Cluster>, newest: number): number {
  return spec.classRevision === LATEST ? newest : Number(spec.classRevision);
}

/** The groups that a cluster and its class call for, or why they do not fit together. */
export function wantedGroups(cluster: Whole<Cluster>, pattern: ClusterClassSpec): WantedGroup[] | { problem: string } {
  const groups: WantedGroup[] = [];
  for (const { name, replicas = 1, class: className } of cluster.spec.workers?.deployments ?? []) {
    const groupClass = pattern.workers?.deployments.find((offered) => offered.name === className);
    if (groupClass === undefined)
      return { problem: `its class has no deployment named ${className} for the group ${name}` };
    const template = MachineSpec.fromPartial({
      ...groupClass.machine,
      profiles: [...groupClass.profiles].sort(),
      distributionGroup: `${cluster.metadata.name}/${name}`,
    });
    groups.push({ name, replicas, template });
  }
  return groups;
}
