import { Change, type Cluster, type Machine, ProvisionerServiceService } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { LATEST } from "../../../libs/model/cluster/blueprint.js";
import { selects } from "../../../libs/model/rollout/targets.js";
import type { Peers } from "../../../libs/server/peers.js";
import type { Store } from "../../../libs/store/store.js";
import type { Write } from "../../../libs/store/writes.js";
import { byPrecedence } from "../rollouts/obstacles.js";
import { type DryRunStep, dryRun } from "./dry-run.js";
import { incompletePlan, type PlanLimits } from "./limits.js";
import { previewRollout } from "./preview-rollout.js";
import type { World } from "./world.js";

export type PreviewContext = Readonly<{ store: Store; peers: Peers; signal: AbortSignal; limits: PlanLimits }>;

export type ClustersPreview = Readonly<{
  steps: DryRunStep[];
  /** The steps as changes, in order, with each Rollout's edit before the steps that it causes. */
  changes: Change[];
  warnings: string[];
}>;

const DISRUPTIVE_ACTIONS = ["drain", "upgrade", "restart", "reconfigure", "renew", "reset", "leave", "delete"];
const MAX_WAITS_SHOWN = 10;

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
    disruptive: DISRUPTIVE_ACTIONS.includes(action),
  });
}

/**
 * The plan supposes that work which is under way on the hosts ends well, and that failed operations are tried again.
 */
function supposeWorkSucceeds(world: World, cluster: string): void {
  const budget = world.table(kinds.disruptionBudget).get(cluster);
  if (budget) world.put(kinds.disruptionBudget, { ...budget, spec: { ...budget.spec, permits: {} } });
  for (const { metadata, status } of world.all(kinds.operation, cluster)) {
    if (status.error) world.table(kinds.operation).delete(metadata.name);
  }
}

async function dryRunCluster(
  world: World,
  name: string,
  { peers, signal, limits }: PreviewContext,
): Promise<Readonly<{ steps: readonly DryRunStep[]; warnings: string[] }>> {
  async function place(machines: Whole<Machine>[]): Promise<Whole<Machine>[]> {
    const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
    const request = {
      machines,
      neighbours: world.all(kinds.machine, name),
      providers: world.all(kinds.provider),
      subnets: world.all(kinds.subnet),
    };
    const response = await provisioner.planMachines(request, signal);
    return response.machines.map(kinds.machine.complete);
  }

  supposeWorkSucceeds(world, name);
  const { steps, hooks, waits, cutShort } = await dryRun(world, name, place, signal, limits.endsAtMs);
  if (cutShort) throw incompletePlan(name, steps);

  const remarks = waits.slice(0, MAX_WAITS_SHOWN).map(({ message }) => message);
  if (hooks.length > 0) remarks.unshift(`these hooks are called, and taken to agree: ${hooks.join(", ")}`);
  return { steps, warnings: remarks.map((remark) => `Cluster ${name}: ${remark}`) };
}

/** `written` holds `KIND/NAME` for each resource that the plan writes. */
function isAffected({ metadata, spec }: Whole<Cluster>, written: ReadonlySet<string>, world: World): boolean {
  if (metadata.deletingSince) return false;
  if (written.has(`Cluster/${metadata.name}`)) return true;
  if (written.has(`ClusterClass/${spec.class}`) && spec.classRevision === LATEST) return true;
  const addons = world.table(kinds.clusterInfrastructure).get(metadata.name)?.spec.addons ?? {};
  return Object.values(addons).some(({ secret }) => written.has(`Secret/${secret?.name}`));
}

/** Dry-runs the clusters that the writes change, and then those that a written Rollout would move. */
export async function previewClusters(
  project: string,
  writes: readonly Write[],
  world: World,
  context: PreviewContext,
): Promise<ClustersPreview> {
  const written = new Set(writes.map(({ kind, resource }) => `${kind.name}/${resource.metadata.name}`));
  // A Rollout's waves depend on the clusters' real statuses, so those are read before a dry run overwrites them.
  const standing = world.all(kinds.cluster);
  const affected = standing.filter((cluster) => isAffected(cluster, written, world));
  const rollouts = world.all(kinds.rollout).filter(({ metadata }) => written.has(`Rollout/${metadata.name}`));
  const selected = standing.filter((cluster) => rollouts.some(({ spec }) => selects(spec, cluster)));
  context.limits.admitClusters([...new Set([...affected, ...selected])]);

  const preview: ClustersPreview = { steps: [], changes: [], warnings: [] };
  async function addDryRunOf(cluster: Whole<Cluster>): Promise<void> {
    const { steps, warnings } = await dryRunCluster(world, cluster.metadata.name, context);
    for (const step of steps) {
      preview.steps.push(step);
      preview.changes.push(machineChange(project, step));
    }
    preview.warnings.push(...warnings);
  }

  for (const cluster of affected) await addDryRunOf(cluster);
  for (const rollout of rollouts.sort(byPrecedence)) {
    for await (const item of previewRollout(rollout, standing, world, context.store)) {
      if ("warning" in item) {
        preview.warnings.push(item.warning);
      } else {
        preview.changes.push(item.change);
        await addDryRunOf(item.cluster);
      }
    }
  }
  return preview;
}
