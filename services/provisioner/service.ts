import { join } from "node:path";
import { type Machine, type PlanMachinesRequest, ProvisionerServiceService } from "../../libs/api/index.js";
import { joinTokenKind, kinds } from "../../libs/api/kinds.js";
import { groupBy } from "../../libs/base/order.js";
import { Registry } from "../../libs/base/registry.js";
import { implement } from "../../libs/rpc/handlers.js";
import { type Endpoint, findEndpoint } from "../../libs/system/peers.js";
import { readsOf } from "../../libs/system/reads.js";
import type { Service, ServiceContext } from "../../libs/system/service.js";
import { ensureInfrastructure, infrastructureController } from "./infrastructure/infrastructure.js";
import { machineController } from "./machines/machine-controller.js";
import { createMachine, destroyMachine, itemByItem, updateMachine } from "./machines/records.js";
import { placeGroup, spreadKey } from "./placement/place.js";
import { placementController } from "./placement/placement-controller.js";
import type { ProviderDriver } from "./providers/driver.js";
import { Lab } from "./providers/local/lab.js";
import { LocalDriver } from "./providers/local/local.js";
import { providerController } from "./providers/provider-controller.js";
import { type RunSimulatedAgent, SimulatedDriver } from "./providers/simulated/simulated.js";

function planMachines(request: PlanMachinesRequest, drivers: Registry<ProviderDriver>): Machine[] {
  const machines = request.machines.map(kinds.machine.complete);
  for (const group of groupBy([...machines, ...request.neighbours.map(kinds.machine.complete)], spreadKey).values()) {
    const provider = request.providers.find(({ metadata }) => metadata?.name === group[0]?.spec.provider)?.spec;
    if (provider === undefined) continue;
    for (const [machine, zone] of placeGroup(group, provider.zones)) machine.status.zone = zone;
    for (const machine of group) machine.status.simulated = drivers.get(provider.type).simulated;
  }
  return machines;
}

/** The agent belongs to another service, so whoever composes the two hands it in for simulated instances. */
export function provisionerService(context: ServiceContext, runAgent: RunSimulatedAgent): Service {
  const { store, installation, dataDir, log } = context;
  const findHub = (): Promise<Endpoint> => findEndpoint(store, "node-agent");
  const drivers = new Registry<ProviderDriver>("provider type")
    .add("local", new LocalDriver(new Lab(join(dataDir, "local", installation.id)), installation, findHub, log))
    .add("simulated", new SimulatedDriver(join(dataDir, "simulated", installation.id), findHub, runAgent, log));

  const reads = readsOf(store);
  const api = implement(ProvisionerServiceService, {
    createMachines: {
      access: "service",
      handle: ({ machines }, { actor }) => itemByItem(machines, (machine) => createMachine(store, machine, actor)),
    },
    destroyMachines: {
      access: "service",
      handle: ({ machines }, { actor }) => itemByItem(machines, (machine) => destroyMachine(store, machine, actor)),
    },
    updateMachines: {
      access: "service",
      handle: ({ machines }, { actor }) => itemByItem(machines, (machine) => updateMachine(store, machine, actor)),
    },
    ensureInfrastructure: {
      access: "service",
      handle: (request, { actor }) => ensureInfrastructure(store, request, actor),
    },
    getClusterInfrastructure: reads.get(kinds.clusterInfrastructure),
    listClusterInfrastructures: reads.list(kinds.clusterInfrastructure),
    watchClusterInfrastructures: reads.watch(kinds.clusterInfrastructure),
    planMachines: { access: "service", handle: async (request) => ({ machines: planMachines(request, drivers) }) },
    getProvider: reads.get(kinds.provider),
    listProviders: reads.list(kinds.provider),
    watchProviders: reads.watch(kinds.provider),
    getMachine: reads.get(kinds.machine),
    listMachines: reads.list(kinds.machine),
    watchMachines: reads.watch(kinds.machine),
  });

  return {
    implementations: [api],
    controllers: {
      kinds: [kinds.provider, kinds.machine, kinds.host, kinds.clusterInfrastructure, joinTokenKind],
      prepare(term) {
        const controllers = [placementController(term), infrastructureController(term, drivers)];
        const work = [
          ...drivers.all().map((driver) => () => driver.run(term.signal)),
          providerController(term, drivers),
          machineController(term, installation, drivers),
          ...controllers.map((controller) => () => controller.run(term.signal)),
        ];
        return () => Promise.all(work.map((run) => run()));
      },
    },
  };
}
