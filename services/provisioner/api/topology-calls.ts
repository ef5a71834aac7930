// The calls that the topology service makes for the machines of its clusters, and for `oakum plan`.

import type {
  Change,
  Machine,
  PlanMachinesRequest,
  PlanResourcesRequest,
  Provider,
  Subnet,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import { kinds } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { diffResources } from "../graph/diff-resources.js";
import { planResources, type ResourceNode } from "../graph/plan-resources.js";
import { ensureInfrastructure } from "../infrastructure/ensure-infrastructure.js";
import { withDefaultVia } from "../infrastructure/plan-api-balancer.js";
import { createMachine, destroyMachine, updateMachine } from "../machines/records.js";
import { placeGroup, spreadKey } from "../placement/place.js";
import { ownerOf } from "../providers/driver.js";
import { machineByMachine } from "./batches.js";
import type { Methods } from "./methods.js";

type TopologyCalls = Methods<
  "createMachines" | "updateMachines" | "destroyMachines" | "ensureInfrastructure" | "planMachines" | "planResources"
>;

/** Returns the request's machines with the zones that the placement controller would give them. */
function planMachines(request: PlanMachinesRequest): Machine[] {
  const machines = request.machines.map(kinds.machine.complete);
  const neighbours = request.neighbours.map(kinds.machine.complete);
  const subnets = request.subnets.map(kinds.subnet.complete);

  for (const group of groupBy([...machines, ...neighbours], spreadKey).values()) {
    const provider = request.providers.find(({ metadata }) => metadata?.name === group[0]?.spec.provider);
    if (provider?.spec) placeAtProvider(group, kinds.provider.complete(provider), subnets);
  }
  return machines;
}

function placeAtProvider(group: Whole<Machine>[], { spec, status }: Whole<Provider>, subnets: Whole<Subnet>[]): void {
  const zones = spec.zones.length > 0 ? spec.zones : status.zones;
  for (const [machine, zone] of placeGroup(group, zones, subnets)) machine.status.zone = zone;
  for (const machine of group) machine.status.simulated = capabilitiesOf(spec).isSimulated;
}

/** Returns the resources that one Provider should have, if its project were in this state. */
function resourcesOf(installationId: string, state: PlanResourcesRequest, providerName: string): ResourceNode[] {
  const provider = state.providers.map(kinds.provider.complete).find(({ metadata }) => metadata.name === providerName);
  if (provider === undefined) return [];
  const isAtProvider = ({ spec }: Readonly<{ spec: { provider: string } }>): boolean => spec.provider === providerName;
  // A Provider that is only planned has offered nothing yet, and is taken to make what its type can.
  const offered = provider.status.conditions.length > 0 ? provider.status.resourceKinds : ["balancer"];
  const infrastructures = state.infrastructures.map(kinds.clusterInfrastructure.complete).filter(isAtProvider);
  return planResources({
    owner: ownerOf(installationId, provider),
    subnets: state.subnets.map(kinds.subnet.complete).filter(isAtProvider),
    machines: state.machines.map(kinds.machine.complete).filter(isAtProvider),
    infrastructures: infrastructures.map((each) => withDefaultVia(each, provider.spec, offered)),
  });
}

/** Resolves to how providers' resources would change if the project went from its stored state to the proposed one. */
async function planResourceChanges(
  { store, installation }: ServiceContext,
  proposed: PlanResourcesRequest,
): Promise<Change[]> {
  const { project } = proposed;
  const stored = {
    project,
    providers: await store.all(kinds.provider, project),
    subnets: await store.all(kinds.subnet, project),
    machines: await store.all(kinds.machine, project),
    infrastructures: await store.all(kinds.clusterInfrastructure, project),
  };
  const allVolumes = await store.all(kinds.volume, project);

  return proposed.providers.map(kinds.provider.complete).flatMap(({ metadata: { name }, spec }) => {
    const before = resourcesOf(installation.id, stored, name);
    const after = resourcesOf(installation.id, proposed, name);
    const volumes = allVolumes.filter((volume) => volume.spec.provider === name);
    return diffResources(before, after, volumes).map((change) => ({
      ...change,
      project,
      detail: [`${change.area} at provider ${name}`, change.detail].filter(Boolean).join(", "),
      // A resource's id is left out, because it follows from uids that only the apply itself gives out.
      target: "",
      simulated: capabilitiesOf(spec).isSimulated,
    }));
  });
}

export function topologyCalls(context: ServiceContext): TopologyCalls {
  const { store } = context;
  return {
    createMachines: {
      access: "service",
      handle: ({ machines }, { actor }) =>
        machineByMachine(machines, (machine) => createMachine(store, machine, actor)),
    },
    destroyMachines: {
      access: "service",
      handle: ({ machines, keepInstances }, { actor }) =>
        machineByMachine(machines, (machine) => destroyMachine(store, machine, actor, keepInstances)),
    },
    updateMachines: {
      access: "service",
      handle: ({ machines }, { actor }) =>
        machineByMachine(machines, (machine) => updateMachine(store, machine, actor)),
    },
    ensureInfrastructure: {
      access: "service",
      handle: (request, { actor }) => ensureInfrastructure(store, request, actor),
    },
    planMachines: { access: "service", handle: async (request) => ({ machines: planMachines(request) }) },
    planResources: {
      access: "service",
      handle: async (request) => ({ changes: await planResourceChanges(context, request) }),
    },
  };
}
