import { CONNECTED, withConditions } from "../../../libs/api/conditions.js";
import {
  Change,
  type Cluster,
  ClusterInfrastructure,
  type Machine,
  NodeAgentServiceService,
  type PlanResponse,
  ProjectSpec,
  ProvisionerServiceService,
} from "../../../libs/api/index.js";
import { isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { HOST_LABEL } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { LATEST } from "../../../libs/model/cluster/blueprint.js";
import { ingressProfiles } from "../../../libs/model/machine/ingress-profiles.js";
import { describeDifference } from "../../../libs/model/manifest/difference.js";
import { selects } from "../../../libs/model/rollout/targets.js";
import type { Peers } from "../../../libs/server/peers.js";
import type { Proposal } from "../../../libs/server/resources/apply.js";
import type { Store } from "../../../libs/store/store.js";
import { changesAnything, type Write } from "../../../libs/store/writes.js";
import { TOPOLOGY_KINDS } from "../cluster/snapshot-source.js";
import { byPrecedence } from "../rollouts/obstacles.js";
import { type DryRunStep, dryRun } from "./dry-run.js";
import { incompletePlan, PlanLimits } from "./limits.js";
import { previewRollout } from "./preview-rollout.js";
import { reboundHosts } from "./rebound-hosts.js";
import { SUPPOSED } from "./supposed.js";
import { supposeInherited } from "./supposed-volumes.js";
import { World } from "./world.js";

type Services = Readonly<{ store: Store; peers: Peers; signal: AbortSignal; limits: PlanLimits }>;

/** What happens to a provider's resources only once the machines that had them are gone. */
const AFTER_MACHINES = ["attach", "keep", "delete"];
const DISRUPTIVE = ["drain", "upgrade", "restart", "reconfigure", "renew", "reset", "leave", "delete"];

function machineChange(project: string, { kind, action, name, group, stage, detail, resource }: DryRunStep): Change {
  const { spec, status } = resource ?? kinds.machine.complete({});
  const place = action === "create" ? [`provider ${spec.provider}`, status.zone && `zone ${status.zone}`] : [];
  const details = [...place, detail].filter(Boolean).join(", ");
  return Change.fromPartial({
    action,
    kind,
    project,
    name,
    group,
    stage,
    detail: details,
    simulated: status.simulated,
    disruptive: DISRUPTIVE.includes(action),
  });
}

async function dryRunCluster(
  world: World,
  cluster: Whole<Cluster>,
  { peers, signal, limits }: Services,
): Promise<{ steps: readonly DryRunStep[]; warnings: string[] }> {
  const { name } = cluster.metadata;
  async function place(machines: Whole<Machine>[]): Promise<Whole<Machine>[]> {
    const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
    const request = {
      machines,
      neighbours: world.all(kinds.machine, name),
      providers: world.all(kinds.provider),
      subnets: world.all(kinds.subnet),
    };
    return (await provisioner.planMachines(request, signal)).machines.map(kinds.machine.complete);
  }
  // What is under way on the hosts is taken to end well.
  const budget = world.table(kinds.disruptionBudget).get(name);
  if (budget) world.put(kinds.disruptionBudget, { ...budget, spec: { ...budget.spec, permits: {} } });
  for (const { metadata, status } of world.all(kinds.operation, name))
    if (status.error) world.table(kinds.operation).delete(metadata.name);

  const { steps, hooks, waits, cutShort } = await dryRun(world, name, place, signal, limits.endsAtMs);
  if (cutShort) throw incompletePlan(name, steps);
  const remarks = [
    ...(hooks.length > 0 ? [`these hooks are called, and taken to agree: ${hooks.join(", ")}`] : []),
    ...waits.slice(0, 10).map(({ message }) => message),
  ];
  return { steps, warnings: remarks.map((remark) => `Cluster ${name}: ${remark}`) };
}

/** The hosts that static providers list are taken to enrol. */
function supposeEnrolled(world: World): void {
  const conditions = withConditions([], { [CONNECTED]: SUPPOSED }, new Date(world.nowMs));
  for (const {
    metadata: { project },
    spec,
  } of world.all(kinds.provider)) {
    for (const [name, { labels }] of Object.entries(spec.static?.hosts ?? {})) {
      const metadata = { project, name, labels: { ...labels, [HOST_LABEL]: name } };
      if (!world.table(kinds.host).has(name))
        world.put(kinds.host, kinds.host.complete({ metadata, status: { conditions } }));
    }
  }
}

async function previewProject(project: string, writes: readonly Write[], services: Services): Promise<PlanResponse> {
  const { store, peers, signal } = services;
  const { entries } = await store.snapshot(
    [...TOPOLOGY_KINDS, kinds.subnet, kinds.volume, kinds.hostProfile, kinds.rollout],
    project,
  );
  const world = new World([...entries, ...writes], Date.now());
  for (const { op, kind, resource } of writes) if (op === "remove") world.table(kind).delete(resource.metadata.name);
  supposeEnrolled(world);
  const written = new Set(writes.map(({ kind, resource }) => `${kind.name}/${resource.metadata.name}`));
  const steps: DryRunStep[] = [];
  const inOrder: Change[] = [];
  const warnings: string[] = [];
  async function follow(cluster: Whole<Cluster>): Promise<void> {
    const result = await dryRunCluster(world, cluster, services);
    for (const step of result.steps) {
      steps.push(step);
      inOrder.push(machineChange(project, step));
    }
    warnings.push(...result.warnings);
  }
  // Waves go by how the clusters really stand, which a dry run overwrites.
  const standing = world.all(kinds.cluster);
  const touched = standing.filter((cluster) => {
    const { addons = {} } = world.table(kinds.clusterInfrastructure).get(cluster.metadata.name)?.spec ?? {};
    const isTouched =
      Object.values(addons).some(({ secret }) => written.has(`Secret/${secret?.name}`)) ||
      written.has(`Cluster/${cluster.metadata.name}`) ||
      (written.has(`ClusterClass/${cluster.spec.class}`) && cluster.spec.classRevision === LATEST);
    return isTouched && !cluster.metadata.deletingSince;
  });
  const rollouts = world.all(kinds.rollout).filter(({ metadata }) => written.has(`Rollout/${metadata.name}`));
  const selected = standing.filter((cluster) => rollouts.some(({ spec }) => selects(spec, cluster)));
  services.limits.admitClusters([...new Set([...touched, ...selected])]);

  for (const cluster of touched) await follow(cluster);
  for (const rollout of rollouts.sort(byPrecedence)) {
    for await (const foreseen of previewRollout(rollout, standing, world, store)) {
      if ("warning" in foreseen) warnings.push(foreseen.warning);
      else {
        inOrder.push(foreseen.change);
        await follow(foreseen.cluster);
      }
    }
  }

  const machinesTo = (action: string): Whole<Machine>[] =>
    steps.flatMap((step) => (step.action === action && step.resource) || []);
  const declared = writes.flatMap((write) =>
    write.op === "create" && isKind(write, kinds.machine) ? write.resource : [],
  );
  supposeInherited(world, declared);
  const infrastructures = world.all(kinds.clusterInfrastructure);
  const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
  const atProviders = await provisioner.planResources(
    {
      project,
      infrastructures,
      providers: world.all(kinds.provider),
      subnets: world.all(kinds.subnet),
      machines: world
        .all(kinds.machine)
        .filter(({ spec }) => Object.keys({ ...spec.volumes, ...spec.instanceProfiles }).length > 0),
    },
    signal,
  );
  const ofResources = (afterMachines: boolean): Change[] =>
    atProviders.changes.filter(({ action }) => AFTER_MACHINES.includes(action) === afterMachines);
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const { spec = ProjectSpec.create() } =
    world.table(kinds.project).get(project) ?? (await store.get(kinds.project, "", project)) ?? {};
  const request = {
    project,
    proxy: spec.proxy,
    projectSpec: Buffer.from(ProjectSpec.encode(spec).finish()),
    infrastructures: infrastructures.map((each) => Buffer.from(ClusterInfrastructure.encode(each).finish())),
    profiles: world.all(kinds.hostProfile),
    ingressProfiles: infrastructures.flatMap(ingressProfiles),
    secrets: writes.flatMap((write) =>
      isKind(write, kinds.secret) ? [{ name: write.resource.metadata.name, sealed: write.resource.spec.sealed }] : [],
    ),
    newHosts: [...declared, ...machinesTo("create")].map(
      ({ metadata, spec: { profiles, bootstrap, versions, roles }, status }) => ({
        host: kinds.host.complete({ metadata, spec: { profiles }, status: { facts: { simulated: status.simulated } } }),
        bootstrap,
        versions,
        roles,
      }),
    ),
    changedHosts: reboundHosts(entries, world),
    leavingHosts: machinesTo("delete").map(({ metadata }) => metadata.name),
  };
  const onHosts = await hub.planHosts(request, signal);
  return {
    changes: [...ofResources(false), ...inOrder, ...ofResources(true), ...onHosts.changes],
    warnings: [...new Set(warnings), ...onHosts.warnings],
  };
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
  const limits = new PlanLimits();
  const response = { changes, warnings: [...proposal.warnings] };
  const writes = [...proposal.declared, ...proposal.implied].filter(changesAnything);
  for (const [project, own] of groupBy(writes, ({ resource: { metadata } }) => metadata.project || metadata.name)) {
    const more = await previewProject(project, own, { store, peers, signal, limits });
    response.changes = response.changes.concat(more.changes);
    response.warnings.push(...more.warnings);
  }
  return response;
}
