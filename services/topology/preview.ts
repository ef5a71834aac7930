import { holds, READY, withConditions } from "../../libs/api/conditions.js";
import {
  Change,
  type Cluster,
  type Machine,
  NodeAgentServiceService,
  type PlanResponse,
  ProvisionerServiceService,
} from "../../libs/api/index.js";
import { type AnyResource, classRevisionName, isKind, type Kind, kinds, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { groupBy } from "../../libs/base/order.js";
import { describeDifference } from "../../libs/manifest/difference.js";
import type { Store } from "../../libs/store/store.js";
import { changesAnything, type Write } from "../../libs/store/writes.js";
import type { Proposal } from "../../libs/system/apply.js";
import type { Peers } from "../../libs/system/peers.js";
import { wantedGroups, wantedRevision } from "./blueprint/blueprint.js";
import { TOPOLOGY_KINDS } from "./cluster-controller.js";
import { planCluster } from "./plan-cluster.js";
import { isAlive } from "./rollout/plan-group.js";

/** One project as it would be, which a preview changes step by step. */
class Sandbox {
  readonly #shelves = new Map<string, Map<string, AnyResource>>();

  shelf<T extends AnyResource>(kind: Kind<T>): Map<string, T> {
    const shelf = this.#shelves.get(kind.name) ?? new Map<string, AnyResource>();
    this.#shelves.set(kind.name, shelf);
    return shelf as Map<string, T>;
  }

  put(kind: Kind, resource: AnyResource): void {
    this.shelf(kind).set(resource.metadata.name, resource);
  }

  all<T extends AnyResource>(kind: Kind<T>, cluster?: string): T[] {
    const all = [...this.shelf(kind).values()];
    return cluster === undefined ? all : all.filter(({ metadata }) => metadata.labels[CLUSTER_LABEL] === cluster);
  }
}

type MachineStep = Readonly<{ action: "create" | "delete"; machine: Whole<Machine> }>;

/** Runs the controller's own planner to the end, supposing that every machine becomes ready. */
async function machineSteps(
  cluster: Whole<Cluster>,
  sandbox: Sandbox,
  peers: Peers,
  signal: AbortSignal,
): Promise<MachineStep[]> {
  const { name } = cluster.metadata;
  const revision = wantedRevision(
    cluster,
    sandbox.shelf(kinds.clusterClass).get(cluster.spec.class)?.metadata.generation ?? 0,
  );
  const pattern = sandbox.shelf(kinds.clusterClassRevision).get(classRevisionName(cluster.spec.class, revision))?.spec;
  const groups = pattern && wantedGroups(cluster, pattern);
  if (!Array.isArray(groups)) return [];

  const steps: MachineStep[] = [];
  const isTaken = (kind: Kind, taken: string): boolean => sandbox.shelf(kind).has(taken);
  const ready = withConditions([], { [READY]: holds("Supposed") }, new Date());
  for (let round = 0; ; round++) {
    const machines = sandbox.all(kinds.machine, name);
    const parts = {
      deployments: sandbox.all(kinds.machineDeployment, name),
      sets: sandbox.all(kinds.machineSet, name),
    };
    const { records, create, destroy } = planCluster({ cluster, machines, isTaken, ...parts }, groups);
    if (round > 0 && create.length + destroy.length === 0) return steps;
    for (const { kind, resource } of records) sandbox.put(kind, resource);

    if (create.length > 0) {
      const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
      const request = { machines: create, neighbours: machines, providers: sandbox.all(kinds.provider) };
      for (const placed of (await provisioner.planMachines(request, signal)).machines) {
        const machine = kinds.machine.complete(placed);
        sandbox.put(kinds.machine, machine);
        steps.push({ action: "create", machine });
      }
    }
    steps.push(...destroy.map((machine) => ({ action: "delete" as const, machine })));
    for (const machine of sandbox.all(kinds.machine, name)) {
      if (destroy.includes(machine) || !isAlive(machine)) sandbox.shelf(kinds.machine).delete(machine.metadata.name);
      else machine.status.conditions = ready;
    }
  }
}

function machineChange({ action, machine: { metadata, spec, status } }: MachineStep): Change {
  const detail = `provider ${spec.provider}${status.zone && `, zone ${status.zone}`}`;
  return Change.fromPartial({ ...metadata, action, kind: "Machine", detail, simulated: status.simulated });
}

async function previewProject(
  project: string,
  writes: readonly Write[],
  { store, peers, signal }: Readonly<{ store: Store; peers: Peers; signal: AbortSignal }>,
): Promise<PlanResponse> {
  const sandbox = new Sandbox();
  const { entries } = await store.snapshot([...TOPOLOGY_KINDS, kinds.provider, kinds.hostProfile], project);
  for (const { kind, resource } of [...entries, ...writes]) sandbox.put(kind, resource);

  const written = new Set(writes.map(({ kind, resource }) => `${kind.name}/${resource.metadata.name}`));
  const steps: MachineStep[] = [];
  for (const cluster of sandbox.all(kinds.cluster)) {
    const touched =
      written.has(`Cluster/${cluster.metadata.name}`) || written.has(`ClusterClass/${cluster.spec.class}`);
    if (touched && !cluster.metadata.deletingSince)
      steps.push(...(await machineSteps(cluster, sandbox, peers, signal)));
  }

  const machinesTo = (action: string): Whole<Machine>[] =>
    steps.filter((s) => s.action === action).map((s) => s.machine);
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const request = {
    project,
    proxy: (sandbox.shelf(kinds.project).get(project) ?? (await store.get(kinds.project, "", project)))?.spec.proxy,
    profiles: sandbox.all(kinds.hostProfile),
    secrets: writes.flatMap((write) =>
      isKind(write, kinds.secret) ? [{ name: write.resource.metadata.name, sealed: write.resource.spec.sealed }] : [],
    ),
    newHosts: machinesTo("create").map(({ metadata, spec, status }) =>
      kinds.host.complete({ metadata, spec, status: { facts: { simulated: status.simulated } } }),
    ),
    leavingHosts: machinesTo("delete").map(({ metadata }) => metadata.name),
  };
  const onHosts = await hub.planHosts(request, signal);
  return { changes: [...steps.map(machineChange), ...onHosts.changes], warnings: onHosts.warnings };
}

/** What committing a proposal would lead to: its own writes, then machines, then the steps on hosts. */
export async function preview(
  proposal: Proposal,
  store: Store,
  peers: Peers,
  signal: AbortSignal,
): Promise<PlanResponse> {
  const changes = proposal.declared.filter(changesAnything).map(({ op, kind, resource, before }) => {
    const detail = before ? describeDifference(kind, before, resource) : "";
    return Change.fromPartial({ ...resource.metadata, action: op, kind: kind.name, detail });
  });
  const response = { changes, warnings: [...proposal.warnings] };
  const writes = [...proposal.declared, ...proposal.implied].filter(changesAnything);
  for (const [project, own] of groupBy(writes, ({ resource: { metadata } }) => metadata.project || metadata.name)) {
    const more = await previewProject(project, own, { store, peers, signal });
    response.changes = response.changes.concat(more.changes);
    response.warnings.push(...more.warnings);
  }
  return response;
}
