// Answers `oakum plan`. It makes the proposed writes in a World, and asks each service what it would then do.

import { CONNECTED, withConditions } from "../../../libs/api/conditions.js";
import {
  Change,
  Cluster,
  ClusterInfrastructure,
  type Machine,
  NodeAgentServiceService,
  type PlanResponse,
  ProjectSpec,
  ProvisionerServiceService,
} from "../../../libs/api/index.js";
import type { Entry } from "../../../libs/api/kind.js";
import { isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { HOST_LABEL } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { ingressProfiles } from "../../../libs/model/machine/ingress-profiles.js";
import { describeDifference } from "../../../libs/model/manifest/difference.js";
import { hasValues } from "../../../libs/model/profile/values.js";
import { listedHostsOf } from "../../../libs/model/providers/index.js";
import type { Peers } from "../../../libs/server/peers.js";
import type { Proposal } from "../../../libs/server/resources/apply.js";
import type { Store } from "../../../libs/store/store.js";
import { changesAnything, type Write } from "../../../libs/store/writes.js";
import { TOPOLOGY_KINDS } from "../cluster/snapshot-source.js";
import { PlanLimits } from "./limits.js";
import { type PreviewContext, previewClusters } from "./preview-clusters.js";
import { reboundHosts } from "./rebound-hosts.js";
import { SUPPOSED } from "./supposed.js";
import { supposeInherited } from "./supposed-volumes.js";
import { World } from "./world.js";

/** These actions on a provider's resources happen only once the machines that used them are gone. */
const AFTER_MACHINES = ["attach", "keep", "delete"];

/** One project's part of a plan. `stored` is the project as it is, and `world` is the project after the writes. */
type ProjectPlan = Readonly<{ project: string; stored: readonly Entry[]; writes: readonly Write[]; world: World }>;

/** The hosts that static providers list are taken to enrol. */
function supposeEnrolled(world: World): void {
  const conditions = withConditions([], { [CONNECTED]: SUPPOSED }, new Date(world.nowMs));
  for (const {
    metadata: { project },
    spec,
  } of world.all(kinds.provider)) {
    for (const [name, { labels }] of Object.entries(listedHostsOf(spec))) {
      const metadata = { project, name, labels: { ...labels, [HOST_LABEL]: name } };
      if (!world.table(kinds.host).has(name))
        world.put(kinds.host, kinds.host.complete({ metadata, status: { conditions } }));
    }
  }
}

/** Asks the provisioner what it would do with networks, volumes and the like. */
async function previewProviderResources(
  { project, world }: ProjectPlan,
  { peers, signal }: PreviewContext,
): Promise<Change[]> {
  const usesResources = ({ spec }: Whole<Machine>): boolean =>
    Object.keys({ ...spec.volumes, ...spec.instanceProfiles }).length > 0;
  const request = {
    project,
    infrastructures: world.all(kinds.clusterInfrastructure),
    providers: world.all(kinds.provider),
    subnets: world.all(kinds.subnet),
    machines: world.all(kinds.machine).filter(usesResources),
  };
  const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
  const { changes } = await provisioner.planResources(request, signal);
  return changes;
}

/** Asks the hub what the agents would do, on existing hosts and on those of the `created` machines. */
async function previewHosts(
  { project, stored, writes, world }: ProjectPlan,
  { created, deleted }: Readonly<Record<"created" | "deleted", readonly Whole<Machine>[]>>,
  { store, peers, signal }: PreviewContext,
): Promise<PlanResponse> {
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const projectResource = world.table(kinds.project).get(project) ?? (await store.get(kinds.project, "", project));
  const projectSpec = projectResource?.spec ?? ProjectSpec.create();
  const infrastructures = world.all(kinds.clusterInfrastructure);
  const newHosts = created.map(({ metadata, spec: { profiles, bootstrap, versions, roles }, status }) => ({
    host: kinds.host.complete({ metadata, spec: { profiles }, status: { facts: { simulated: status.simulated } } }),
    bootstrap,
    versions,
    roles,
  }));
  const request = {
    project,
    proxy: projectSpec.proxy,
    projectSpec: Buffer.from(ProjectSpec.encode(projectSpec).finish()),
    infrastructures: infrastructures.map((each) => Buffer.from(ClusterInfrastructure.encode(each).finish())),
    clusters: world
      .all(kinds.cluster)
      .filter(hasValues)
      .map((each) => Buffer.from(Cluster.encode(each).finish())),
    profiles: world.all(kinds.hostProfile),
    ingressProfiles: infrastructures.flatMap(ingressProfiles),
    secrets: writes.flatMap((write) =>
      isKind(write, kinds.secret) ? [{ name: write.resource.metadata.name, sealed: write.resource.spec.sealed }] : [],
    ),
    newHosts,
    changedHosts: reboundHosts(stored, world),
    leavingHosts: deleted.map(({ metadata }) => metadata.name),
  };
  return hub.planHosts(request, signal);
}

async function previewProject(
  project: string,
  writes: readonly Write[],
  context: PreviewContext,
): Promise<PlanResponse> {
  const neededKinds = [...TOPOLOGY_KINDS, kinds.subnet, kinds.volume, kinds.hostProfile, kinds.rollout];
  const { entries: stored } = await context.store.snapshot(neededKinds, project);
  const world = new World([...stored, ...writes], Date.now());
  for (const { op, kind, resource } of writes) {
    if (op === "remove") world.table(kind).delete(resource.metadata.name);
  }
  supposeEnrolled(world);
  const plan = { project, stored, writes, world };

  const clusters = await previewClusters(project, writes, world, context);
  const machinesTo = (action: string): Whole<Machine>[] =>
    clusters.steps.filter((step) => step.action === action).flatMap(({ resource }) => resource ?? []);
  const declaredMachines = writes.flatMap((write) =>
    write.op === "create" && isKind(write, kinds.machine) ? write.resource : [],
  );
  supposeInherited(world, declaredMachines);

  const atProviders = await previewProviderResources(plan, context);
  const beforeMachines = atProviders.filter(({ action }) => !AFTER_MACHINES.includes(action));
  const afterMachines = atProviders.filter(({ action }) => AFTER_MACHINES.includes(action));
  const machines = { created: [...declaredMachines, ...machinesTo("create")], deleted: machinesTo("delete") };
  const onHosts = await previewHosts(plan, machines, context);
  return {
    changes: [...beforeMachines, ...clusters.changes, ...afterMachines, ...onHosts.changes],
    warnings: [...new Set(clusters.warnings), ...onHosts.warnings],
  };
}

/** Lists what committing a proposal would lead to: its own writes, then machines, then the steps on hosts. */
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
  // A Project resource belongs to no project, and is planned with the project of its own name.
  const writesByProject = groupBy(writes, ({ resource: { metadata } }) => metadata.project || metadata.name);
  for (const [project, projectWrites] of writesByProject) {
    const more = await previewProject(project, projectWrites, { store, peers, signal, limits });
    response.changes = response.changes.concat(more.changes);
    response.warnings.push(...more.warnings);
  }
  return response;
}
