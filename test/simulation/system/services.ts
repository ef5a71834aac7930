// The three services: their own controllers and handlers, around a made-up store, network and provider.

import { installationKind, storedKinds } from "../../../libs/api/kinds.js";
import { stopper } from "../../../libs/base/waiting.js";
import { Cache } from "../../../libs/controller/cache.js";
import { termOn } from "../../../libs/controller/leadership.js";
import { Keyring } from "../../../libs/secrets/keyring.js";
import { Installation, newAuthority, SEED } from "../../../libs/server/installation/installation.js";
import { hostController } from "../../../services/node-agent/hub/hosts/host-controller.js";
import { hostIndexes } from "../../../services/node-agent/hub/hosts/host-indexes.js";
import { membershipController } from "../../../services/node-agent/hub/membership/membership-controller.js";
import { editOperations, operationController } from "../../../services/node-agent/hub/operation-controller.js";
import { Registrar } from "../../../services/node-agent/hub/public/enrolment.js";
import { Sessions } from "../../../services/node-agent/hub/streams/sessions.js";
import { topologyCalls } from "../../../services/provisioner/api/topology-calls.js";
import { infrastructureController } from "../../../services/provisioner/infrastructure/infrastructure-controller.js";
import { machineController } from "../../../services/provisioner/machines/machine-controller.js";
import { placementController } from "../../../services/provisioner/placement/placement-controller.js";
import { providerController } from "../../../services/provisioner/providers/provider-controller.js";
import { budgetController } from "../../../services/topology/cluster/budget-controller.js";
import { clusterController } from "../../../services/topology/cluster/cluster-controller.js";
import { planTwice } from "../../support/pure-planner.js";
import { Process } from "./scheduler.js";

const keyring = new Keyring(() => Buffer.alloc(32).toString("base64"), "the simulation's key");
const spec = {
  id: "simulated",
  masterKeyId: keyring.currentId,
  sealedSeed: keyring.seal(SEED, "a seed"),
  authorities: [newAuthority("simulated", keyring)],
};
export const installation = new Installation(installationKind.complete({ spec }), keyring);
// No connection here checks certificates, so none is really signed.
installation.signer.certify = () => "a certificate";

/** Each function sets up one service. It returns the calls that it answers, and the controllers that it runs. */
const SERVICES = {
  topology(term, context) {
    return { calls: {}, work: [clusterController(term, context, planTwice), budgetController(term)] };
  },
  provisioner(term, context, backend) {
    const driver = { supplyAddress: () => "2001:db8::ffff" };
    const providers = {
      driverOf: () => driver,
      allDrivers: () => [driver],
      ownerOf: () => "us",
      open: async () => backend,
      needsCleanUp: () => false,
      findHubProblem: async () => undefined,
      findAgentPackageProblem: async () => undefined,
    };
    const offers = providerController(term, providers);
    const handlers = Object.entries(topologyCalls(context));
    return {
      calls: Object.fromEntries(handlers.map(([name, { handle }]) => [name, (request) => handle(request, {})])),
      work: [
        offers,
        placementController(term, offers),
        infrastructureController(term, providers),
        { run: machineController(term, context, providers) },
      ],
    };
  },
  "node-agent"(term, { store }) {
    const sessions = new Sessions();
    const registrar = new Registrar(store, installation);
    return {
      calls: {
        editOperations: async (request) => ({ revision: await editOperations(store, request, "") }),
        enrol: (request) => registrar.enrol(request),
        attach: (requests, call, send) => sessions.attach(store, requests, call, send, () => ({ leading: true })),
      },
      work: [
        hostController(term, sessions, undefined, installation, hostIndexes(term.cache)),
        operationController(term, sessions, installation),
        membershipController(term, sessions),
      ],
    };
  },
};

export class Services {
  processes = {};
  #world;

  constructor(world) {
    this.#world = world;
    for (const name of Object.keys(SERVICES)) this.#start(name, 0);
  }

  crash(name) {
    this.processes[name].kill();
    this.#start(name, this.#world.dice.below(5_000));
  }

  call(service, method, request) {
    const process = this.processes[service];
    const answer = async () => {
      if (process.calls === undefined) throw new Error(`${service} is starting`);
      return process.calls[method](request);
    };
    return this.#world.network.call(process, answer, { mayRepeat: true });
  }

  #start(name, delayMs) {
    const { scheduler, database, cloud, log } = this.#world;
    const process = Object.assign(new Process(name), { skewMs: this.processes[name]?.skewMs ?? 0 });
    this.processes[name] = process;
    const stubOf = (service) => new Proxy({}, { get: (_, method) => (request) => this.call(service, method, request) });
    const peers = { connect: async (service) => ({ stub: () => stubOf(service) }) };
    scheduler.after(delayMs, process, async () => {
      const store = database.connect();
      const { signal } = stopper();
      const cache = new Cache(store, storedKinds);
      const term = termOn({ store, log, service: name }, cache, undefined, signal);
      const { calls, work } = SERVICES[name](term, { store, installation, peers, log }, cloud.backend);
      void cache.run(log, signal);
      await cache.reached(0, signal);
      process.calls = calls;
      for (const each of work) void each.run(signal);
    });
  }
}
