// The provisioner's API over real gRPC, with no worker behind it, so that nothing moves unless a test moves it.
import assert from "node:assert/strict";
import { status } from "@grpc/grpc-js";
import { ErrorInfo } from "../../libs/api/generated/google/rpc/error_details.js";
import * as api from "../../libs/api/index.js";
import { ProvisionerServiceService, SystemServiceService } from "../../libs/api/index.js";
import { kinds, referenceTo } from "../../libs/api/kinds.js";
import { describeMessage } from "../../libs/api/schema.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Connection } from "../../libs/rpc/client.js";
import { Identities } from "../../libs/server/installation/identities.js";
import { initialise, openInstallation } from "../../libs/server/installation/installation.js";
import { startProcess } from "../../libs/server/process/process.js";
import { Store } from "../../libs/store/store.js";
import { create } from "../../libs/store/writes.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { nodeAgentService } from "../../services/node-agent/service.js";
import { provisionerService } from "../../services/provisioner/service.js";
import { freshKeyring } from "./keyring.js";
import { documents, resourcesOf } from "./manifests.js";
import { startPostgres } from "./postgres.js";
import { scratch } from "./scratch.js";

/** Returns `ok` for an item of a batch that succeeded, and otherwise its code and reason. */
export const outcomeOf = ({ error }) =>
  error ? `${status[error.code]} ${ErrorInfo.decode(error.details[0].value).reason}` : "ok";

const messages = { ...api };
const service = describeMessage("oakum.provisioner.v1.CreateMachinesRequest").file.services[0];

/** Starts the provisioner's API, and the hub, to which agents send their calls and which passes them on. */
export async function startProvisionerApi() {
  const postgres = await startPostgres();
  const store = await Store.open(await postgres.newDatabase());
  const keyring = freshKeyring();
  await initialise(store, keyring);
  const installation = await openInstallation(store, keyring);
  const { identity } = await new Identities(store, installation).certifyAdmin(publicKeyOf(generateKey()), "test");
  const admin = { type: "user", name: "admin", uid: identity.metadata.uid };
  const anyPort = { host: "127.0.0.1", port: 0 };
  const start = (name, make) =>
    startProcess({
      store,
      installation,
      log: createLogger(),
      dataDir: scratch(),
      services: new Map([[name, make]]),
      listen: anyPort,
      listenPublic: anyPort,
      holder: name,
    });
  const idleControllers = { kinds: [], prepare: () => async () => {} };
  const provisioner = await start("provisioner", (context) => ({
    ...provisionerService(context),
    controllers: idleControllers,
  }));
  const hub = await start("node-agent", nodeAgentService);
  const connections = [];
  const calledMethods = new Set();

  function connect(identity) {
    const { address } = identity.type === "agent" ? hub : provisioner;
    const connection = new Connection(address, installation.authority.issue(identity));
    connections.push(connection);
    return connection;
  }

  /** Returns a client of the provisioner that calls as `identity`. Its methods take partial requests. */
  function clientOf(identity, onBehalfOf) {
    const stub = connect(identity).stub(ProvisionerServiceService, onBehalfOf);
    const client = {};
    for (const { localName, name, input } of service.methods) {
      client[localName] = (request = {}, signal = undefined) => {
        calledMethods.add(name);
        return stub[localName](messages[input.name].fromPartial(request), signal);
      };
    }
    return client;
  }

  const system = connect(admin).stub(SystemServiceService);

  return {
    store,
    installation,
    /** The names of the methods that have been called so far. */
    calledMethods,
    clientOf,
    admin,
    hub: hub.address,
    machine: (name) => store.get(kinds.machine, "default", name),
    async apply(...manifests) {
      const resources = await resourcesOf(documents(...manifests));
      await system.apply({ resources, matchGenerations: false });
    },
    /** Stores a Host for a machine, and resolves to a client that calls as its agent. */
    async agentOf(name) {
      const machine = await store.get(kinds.machine, "default", name);
      assert.ok(machine);
      const write = create(kinds.host, {
        metadata: { name, project: "default", owner: referenceTo(kinds.machine, machine) },
        spec: { machine: name },
      });
      await store.commit({ writes: [write] });
      return clientOf({ type: "agent", ...write.resource.metadata });
    },
    async stop() {
      for (const connection of connections) connection.close();
      await Promise.all([provisioner.stop(), hub.stop()]);
      await store.close();
      await postgres.stop();
    },
  };
}
