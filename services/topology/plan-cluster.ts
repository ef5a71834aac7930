import { isDeepStrictEqual } from "node:util";
import type { Cluster, Machine, MachineDeployment, MachineSet } from "../../libs/api/index.js";
import { type AnyResource, type Kind, keyOf, kinds, referenceTo, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../libs/api/labels.js";
import { digestOf } from "../../libs/base/digest.js";
import { create, type Write } from "../../libs/store/writes.js";
import type { WantedGroup } from "./blueprint/blueprint.js";
import { freeNames } from "./names.js";
import { isAlive, planGroup } from "./rollout/plan-group.js";

export type ClusterState = Readonly<{
  cluster: Whole<Cluster>;
  deployments: readonly Whole<MachineDeployment>[];
  sets: readonly Whole<MachineSet>[];
  machines: readonly Whole<Machine>[];
  /** Whether any resource of the project has this name. */
  isTaken: (kind: Kind, name: string) => boolean;
}>;

export type SetPlan = Readonly<{ set: Whole<MachineSet>; replicas: number; machines: Whole<Machine>[] }>;
export type GroupPlan = Readonly<{
  /** Undefined for a group that the cluster no longer has. */
  wanted: WantedGroup | undefined;
  deployment: Whole<MachineDeployment>;
  /** The set of the wanted template comes first. */
  sets: SetPlan[];
  outdated: number;
}>;
export type ClusterPlan = Readonly<{
  groups: GroupPlan[];
  /** Deployments and sets to store before their machines are asked for. */
  records: Write[];
  create: Whole<Machine>[];
  destroy: Whole<Machine>[];
}>;

const ownedBy = <T extends AnyResource>(all: readonly T[], owner: AnyResource): T[] =>
  all.filter(({ metadata }) => metadata.owner?.uid === owner.metadata.uid);

/** The next steps from what a cluster has towards the wanted groups. The controller and `plan` both use it. */
export function planCluster(state: ClusterState, wantedGroups: readonly WantedGroup[]): ClusterPlan {
  const { cluster } = state;
  const plan: ClusterPlan = { groups: [], records: [], create: [], destroy: [] };
  const claimed = new Set<string>();

  function metadataFor(kind: Kind, group: string, seed: string, owner: AnyResource, ownerKind: Kind): () => object {
    const isTaken = (name: string): boolean => claimed.has(`${kind.name}/${name}`) || state.isTaken(kind, name);
    const names = freeNames(
      `${cluster.metadata.name}-${group}`,
      `${keyOf(cluster.metadata)}/${group}/${seed}`,
      isTaken,
    );
    const labels = { [CLUSTER_LABEL]: cluster.metadata.name, [GROUP_LABEL]: group };
    return () => {
      const name = names.next().value;
      claimed.add(`${kind.name}/${name}`);
      return { name, labels, project: cluster.metadata.project, owner: referenceTo(ownerKind, owner) };
    };
  }

  function record<T extends AnyResource>(kind: Kind<T>, metadata: object, spec: object): T {
    const write = create(kind, { metadata, spec });
    plan.records.push(write);
    return write.resource;
  }

  function planWanted(wanted: WantedGroup, existing: Whole<MachineDeployment> | undefined): void {
    const { name, replicas, template } = wanted;
    const deploymentMetadata = metadataFor(kinds.machineDeployment, name, "deployment", cluster, kinds.cluster);
    const deployment = existing ?? record(kinds.machineDeployment, deploymentMetadata(), { replicas, template });
    const sets = ownedBy(state.sets, deployment);
    const setMetadata = metadataFor(kinds.machineSet, name, digestOf(template), deployment, kinds.machineDeployment);
    const currentSet =
      sets.find(({ spec }) => isDeepStrictEqual(spec.template, template)) ??
      record(kinds.machineSet, setMetadata(), { template });

    const oldSets = sets.filter((set) => set !== currentSet);
    const outdated = oldSets.flatMap((set) => ownedBy(state.machines, set));
    const { add, remove } = planGroup({ replicas, current: ownedBy(state.machines, currentSet), outdated });
    const machineMetadata = metadataFor(kinds.machine, name, currentSet.metadata.name, currentSet, kinds.machineSet);
    for (let made = 0; made < add; made++) {
      plan.create.push(kinds.machine.complete({ metadata: machineMetadata(), spec: template }));
    }
    plan.destroy.push(...remove);

    const setPlans = [currentSet, ...oldSets].map((set) => {
      const machines = ownedBy(state.machines, set);
      const staying = machines.filter((machine) => isAlive(machine) && !remove.includes(machine)).length;
      return { set, machines, replicas: staying + (set === currentSet ? add : 0) };
    });
    plan.groups.push({ wanted, deployment, sets: setPlans, outdated: outdated.length });
  }

  const groupOf = ({ metadata }: AnyResource): string | undefined => metadata.labels[GROUP_LABEL];
  for (const wanted of wantedGroups) {
    planWanted(
      wanted,
      state.deployments.find((deployment) => groupOf(deployment) === wanted.name),
    );
  }
  for (const deployment of state.deployments) {
    if (wantedGroups.some(({ name }) => name === groupOf(deployment))) continue;
    const sets = ownedBy(state.sets, deployment).map((set) => ({
      set,
      replicas: 0,
      machines: ownedBy(state.machines, set),
    }));
    plan.destroy.push(...sets.flatMap(({ machines }) => machines.filter(isAlive)));
    plan.groups.push({ wanted: undefined, deployment, sets, outdated: 0 });
  }
  return plan;
}
