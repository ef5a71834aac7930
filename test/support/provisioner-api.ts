// The provisioner's API over real gRPC, with no worker behind it, so that nothing moves unless a test moves it.
import assert from "node:assert/strict";
import { status } from "@grpc/grpc-js";
import { ErrorInfo } from "../../libs/api/generated/google/rpc/error_details.js";
import * as api from "../../libs/api/index.js";
import { ProvisionerServiceService, SystemServiceService } from "../../libs/api/index.js";
import { kinds, referenceTo, toResource } from "../../libs/api/kinds.js";
import { describeMessage } from "../../libs/api/schema.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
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
import { freshKeyring, scratch } from "./basics.js";
import { documents } from "./manifests.js";
import { startPostgres } from "./postgres.js";

/** `ok`, or the code and reason of a failed item. */
export const outcomeOf = ({ error }) =>
  error ? `${status[error.code]} ${ErrorInfo.decode(error.details[0].value).reason}` : "ok";

const messages = { ...api };
const service = describeMessage("oakum.provisioner.v1.CreateMachinesRequest").file.services[0];

/** Agents call the hub, which is a process of its own and passes their calls on. */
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
  const idle = { kinds: [], prepare: () => async () => {} };
  const processes = [
    await start("provisioner", (context) => ({ ...provisionerService(context), controllers: idle })),
    await start("node-agent", nodeAgentService),
  ];
  const connections = [];
  const called = new Set();

  async function connect(identity) {
    const connection = new Connection(
      processes[identity.type === "agent" ? 1 : 0].address,
      installation.authority.issue(identity),
    );
    connections.push(connection);
    return connection;
  }
  /** Its methods take partial requests. */
  async function as(identity, onBehalfOf) {
    const stub = (await connect(identity)).stub(ProvisionerServiceService, onBehalfOf);
    const methods = service.methods.map(({ localName, name, input }) => [
      localName,
      (request = {}, signal) => called.add(name) && stub[localName](messages[input.name].fromPartial(request), signal),
    ]);
    return Object.fromEntries(methods);
  }
  const system = (await connect(admin)).stub(SystemServiceService);

  return {
    store,
    installation,
    called,
    as,
    admin,
    hub: processes[1].address,
    machine: (name) => store.get(kinds.machine, "default", name),
    async apply(...manifests) {
      const { entries } = await readManifest([{ file: "test", bytes: Buffer.from(documents(...manifests)) }], {
        partial: true,
      });
      await system.apply({ resources: entries.map(toResource), matchGenerations: false });
    },
    async agentOf(name) {
      const machine = await store.get(kinds.machine, "default", name);
      assert.ok(machine);
      const write = create(kinds.host, {
        metadata: { name, project: "default", owner: referenceTo(kinds.machine, machine) },
        spec: { machine: name },
      });
      await store.commit({ writes: [write] });
      return as({ type: "agent", ...write.resource.metadata });
    },
    async stop() {
      for (const connection of connections) connection.close();
      await Promise.all(processes.map((process) => process.stop()));
      await store.close();
      await postgres.stop();
    },
  };
}
