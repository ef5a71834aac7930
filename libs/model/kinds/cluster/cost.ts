// Limits the work of laying a cluster over its class, and the size of the result. The cluster's controller repeats
// that work at every pass.
import { deepEqual } from "fast-equals";
import { type ClusterClassSpec, type GroupClass, InfrastructureSpec, MachineSpec } from "../../../api/index.js";
import { classRevisionName, kinds } from "../../../api/kinds.js";
import { messageOf } from "../../../base/errors.js";
import { Blueprint, type WantedGroup, wantedRevision } from "../../cluster/blueprint.js";
import { charge, chargeData, fitsCost } from "../../cluster/cost.js";
import { engines } from "../../cluster/engines.js";
import type { Field } from "../../manifest/field.js";
import { MAX_APPLY_BYTES, MAX_COST_STEPS, MAX_RESOURCE_BYTES, TOO_COSTLY } from "../../manifest/limits.js";
import type { RunningCluster } from "../../rules/running-cluster.js";
import { checkDepth } from "../../rules/sizes.js";
import type { AdmissionWorld } from "../../rules/world.js";

/** A cluster's infrastructure and the sections of its groups, with the patches applied. */
type Rendering = {
  infrastructure: InfrastructureSpec;
  sections: Map<WantedGroup, GroupClass>;
  /** Where in the cluster the limit was passed, and in which patch. It is undefined if the limit was not passed. */
  excess: Readonly<{ path: (string | number)[]; patch: string | undefined }> | undefined;
};

/** In a class, a group lies below three messages: the resource, its spec and its workers. */
const LEVELS_ABOVE_GROUP = 3;

/** Applies the patches as admission and the controller will, and stops at the limit. */
function renderWithinLimit(blueprint: Blueprint): Rendering {
  const { cluster, classSpec } = blueprint;
  const rendering: Rendering = { infrastructure: InfrastructureSpec.create(), sections: new Map(), excess: undefined };
  let path: (string | number)[] = ["variables"];
  let patch: string | undefined;

  /** Renders a group, or the infrastructure if there is none. */
  function render(group: WantedGroup | undefined): void {
    path = group?.path ?? ["class"];
    patch = undefined;
    chargeData([group?.groupClass, cluster.metadata]);
    charge(classSpec.patches.length);
    try {
      const { version, replicas = 1 } = group?.topology ?? {};
      if (group) rendering.sections.set(group, blueprint.sectionOf(group, version || cluster.spec.version, replicas));
      else rendering.infrastructure = blueprint.infrastructure();
    } catch (error) {
      // A patch that fails for any other reason than its cost is reported with the cluster's other problems.
      patch = /^the patch [^,]+/.exec(messageOf(error))?.[0];
    }
    // This throws again if the limit has been passed.
    charge(0);
  }

  const fits = fitsCost(MAX_COST_STEPS, () => {
    for (const { name, schema } of classSpec.variables) {
      if (schema && Object.hasOwn(cluster.spec.variables, name)) {
        engines().conform(schema, cluster.spec.variables[name]);
      }
    }
    render(undefined);
    for (const group of blueprint.groups) render(group);
  });
  return fits ? rendering : { ...rendering, excess: { path, patch } };
}

async function storedClassSpecOf(
  { cluster }: RunningCluster,
  world: AdmissionWorld,
): Promise<ClusterClassSpec | undefined> {
  const { project } = cluster.metadata;
  const newest = (await world.stored(kinds.clusterClass, project, cluster.spec.class))?.metadata.generation ?? 0;
  const name = classRevisionName(cluster.spec.class, wantedRevision(cluster, newest));
  return (await world.stored(kinds.clusterClassRevision, project, name))?.spec;
}

/**
 * Whether the stored cluster is over the limit too, with the same inputs. A cluster that was stored before there was a
 * limit can still be scaled, upgraded and paused.
 */
async function wasAsCostly(
  blueprint: Blueprint,
  running: RunningCluster | undefined,
  world: AdmissionWorld,
): Promise<boolean> {
  const classSpec = running && (await storedClassSpecOf(running, world));
  if (running === undefined || classSpec === undefined) return false;
  const inputsOf = ({ cluster, classSpec: { variables, patches }, groups }: Blueprint): unknown => [
    variables,
    patches,
    cluster.spec.variables,
    groups.map(({ topology }) => [topology.class, topology.variables]),
  ];
  const before = new Blueprint(running.cluster, classSpec);
  return deepEqual(inputsOf(before), inputsOf(blueprint)) && renderWithinLimit(before).excess !== undefined;
}

const bytesOf = (template: MachineSpec | undefined): number =>
  template ? MachineSpec.encode(template).finish().length : 0;

/**
 * Checks the size of the patched groups. Patches can make a group larger than any class could declare, and each machine
 * is stored with a copy.
 */
function checkResult(
  blueprint: Blueprint,
  { infrastructure, sections }: Rendering,
  running: RunningCluster | undefined,
  field: Field,
  world: AdmissionWorld,
): void {
  let addedBytes = 0;
  for (const [group, section] of sections) {
    const item = field.at(...group.path);
    const patched = item.quoting("as it comes out of the class, ");
    checkDepth("oakum.topology.v1.GroupClass", section, patched, LEVELS_ABOVE_GROUP);
    const bytes = bytesOf(blueprint.templateOf(group, section, infrastructure));
    if (bytes > MAX_RESOURCE_BYTES) {
      item.report(
        "the class's patches make its machines' settings larger than 1 MiB; put large files in a HostProfile",
      );
    }
    const stored = running?.groups.get(group.name)?.record.spec;
    addedBytes += bytes * (group.topology.replicas ?? stored?.replicas ?? 1);
    addedBytes -= bytesOf(stored?.template) * (stored?.replicas ?? 0);
  }

  // Only the cluster with which the apply passes the limit is reported.
  const hadRoom = world.addedMachineBytes <= MAX_APPLY_BYTES;
  world.addedMachineBytes += Math.max(0, addedBytes);
  if (hadRoom && world.addedMachineBytes > MAX_APPLY_BYTES && !world.isFirstLook) {
    field.report(
      "one apply may add 16 MiB to machines' settings, of which each machine has its own copy; " +
        "put large files in a HostProfile, or add fewer machines at once",
    );
  }
}

/** Returns whether it is safe to lay the cluster over its class without a limit, as the other checks do. */
export async function checkCost(
  blueprint: Blueprint,
  running: RunningCluster | undefined,
  field: Field,
  world: AdmissionWorld,
): Promise<boolean> {
  // One refusal is enough. Finding the same for a thousand clusters would take a thousand times as long.
  if (world.hasCostlyCluster) return false;
  const rendering = renderWithinLimit(blueprint);
  const { excess } = rendering;
  if (excess === undefined) {
    checkResult(blueprint, rendering, running, field, world);
    return true;
  }
  if (await wasAsCostly(blueprint, running, world)) return true;

  world.hasCostlyCluster = true;
  if (!world.isFirstLook) field.at(...excess.path).report(excess.patch ? `${excess.patch}: ${TOO_COSTLY}` : TOO_COSTLY);
  return false;
}
