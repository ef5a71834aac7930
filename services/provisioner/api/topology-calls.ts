import type { Machine, PlanMachinesRequest, PlanResourcesRequest } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { diffResources, planResources, type ResourceNode } from "../graph/plan-resources.js";
import { ensureInfrastructure } from "../infrastructure/infrastructure.js";
import { createMachine, destroyMachine, updateMachine } from "../machines/records.js";
import { placeGroup, spreadKey } from "../placement/place.js";
import { ownerOf } from "../providers/driver.js";
import type { Methods } from "./handlers.js";
import { machineByMachine } from "./reach.js";

type TopologyCalls = Methods<
  "createMachines" | "updateMachines" | "destroyMachines" | "ensureInfrastructure" | "planMachines" | "planResources"
>;

export function topologyCalls({ store, installation }: ServiceContext): TopologyCalls {
  function planMachines(request: PlanMachinesRequest): Machine[] {
    const machines = request.machines.map(kinds.machine.complete);
    for (const group of groupBy([...machines, ...request.neighbours.map(kinds.machine.complete)], spreadKey).values()) {
      const { spec, status } =
        request.providers.find(({ metadata }) => metadata?.name === group[0]?.spec.provider) ?? {};
      if (spec === undefined) continue;
      const zones = spec.zones.length > 0 ? spec.zones : (status?.zones ?? []);
      for (const [machine, zone] of placeGroup(group, zones, request.subnets.map(kinds.subnet.complete)))
        machine.status.zone = zone;
      for (const machine of group) machine.status.simulated = capabilitiesOf(spec).isSimulated;
    }
    return machines;
  }

  function rootsIn(world: PlanResourcesRequest, providerName: string): ResourceNode[] {
    const provider = world.providers
      .map(kinds.provider.complete)
      .find(({ metadata }) => metadata.name === providerName);
    const isOwn = ({ spec }: Readonly<{ spec: { provider: string } }>): boolean => spec.provider === providerName;
    const own = {
      subnets: world.subnets.map(kinds.subnet.complete).filter(isOwn),
      machines: world.machines.map(kinds.machine.complete).filter(isOwn),
      infrastructures: world.infrastructures.map(kinds.clusterInfrastructure.complete).filter(isOwn),
    };
    return provider ? planResources({ ...own, owner: ownerOf(installation.id, provider) }) : [];
  }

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
      async handle(supposed) {
        const { project } = supposed;
        const stored = {
          project,
          providers: await store.all(kinds.provider, project),
          subnets: await store.all(kinds.subnet, project),
          machines: await store.all(kinds.machine, project),
          infrastructures: await store.all(kinds.clusterInfrastructure, project),
        };
        const volumes = await store.all(kinds.volume, project);
        const changes = supposed.providers.map(kinds.provider.complete).flatMap(({ metadata: { name }, spec }) =>
          diffResources(
            rootsIn(stored, name),
            rootsIn(supposed, name),
            volumes.filter((volume) => volume.spec.provider === name),
          ).map((change) => ({
            ...change,
            project,
            detail: [`${change.area} at provider ${name}`, change.detail].filter(Boolean).join(", "),
            // An id follows from uids that only the apply itself gives out.
            target: "",
            simulated: capabilitiesOf(spec).isSimulated,
          })),
        );
        return { changes };
      },
    },
  };
}
