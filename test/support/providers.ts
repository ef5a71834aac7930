import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { Instance, InstanceSpec, ProviderServiceService } from "../../libs/api/index.js";
import { packageFile } from "../../libs/base/package-files.js";
import { checkConformance } from "../../services/provisioner/providers/conformance.js";
import { scratch } from "./basics.js";
import { condaTool } from "./tools.js";

/** Runs the conformance suite, and expects `checks` of them, all passed. */
export async function assertConforms(open, spec, checks, timeoutMs = 120_000) {
  const specFor = (machineUid, zone) =>
    InstanceSpec.fromPartial({ name: "check", project: "default", machineUid, zone, ...spec });
  const results = [];
  for await (const result of checkConformance({ open, specFor, timeoutMs })) results.push(result);
  assert.deepEqual([results.filter(({ error }) => error), results.length], [[], checks]);
}

export const python = () => condaTool("python", "grpcio-tools");

/** The example provider. Resolves to its address. */
export async function startPythonProvider(t, interpreter, program, ...more) {
  const args = ["-B", packageFile("examples/provider.py"), program, "--folder", scratch(), "--port", "0", ...more];
  const child = spawn(interpreter, args, { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  return /listening on (\S+)/.exec((await once(child.stdout, "data")).join())?.[1];
}

/** A provider with a state of its own. `before` and `after` run around each call's effect, and may throw or wait. */
export async function fakeCloud() {
  const cloud = {
    instances: [],
    resources: [],
    zones: [],
    calls: [],
    made: 0,
    listLagMs: 0,
    before: async () => {},
    after: async () => {},
    sees: (owner, asker) => owner === asker,
  };
  const own = (list, { account }) => list.filter(({ owner }) => cloud.sees(owner, account.owner));
  const effects = {
    describe: () => ({ zones: cloud.zones, resourceKinds: ["network", "profile", "volume", "balancer"] }),
    startInstance(request) {
      const { account, spec } = request;
      if (!own(cloud.instances, request).some(({ machineUid }) => machineUid === spec.machineUid))
        cloud.instances.push({ ...spec, spec, owner: account.owner, id: `i-${++cloud.made}`, atMs: Date.now() });
      return Instance.fromPartial(
        own(cloud.instances, request).find(({ machineUid }) => machineUid === spec.machineUid),
      );
    },
    listInstances: (request) => ({
      instances: own(cloud.instances, request)
        .filter(({ atMs }) => atMs + cloud.listLagMs <= Date.now())
        .map(Instance.fromPartial),
    }),
    stopInstance(request) {
      const doomed = own(cloud.instances, request).filter(({ machineUid }) => machineUid === request.machineUid);
      cloud.instances = cloud.instances.filter((instance) => !doomed.includes(instance));
    },
    ensureResource({ account, resource, dependencies }) {
      cloud.resources = [
        ...cloud.resources.filter(({ id }) => id !== resource.id),
        { ...resource, dependencies, owner: account.owner },
      ];
      return { result: resource.balancer ? resource.balancer.address || "198.51.100.1" : resource.id };
    },
    listResources: (request) => ({
      ids: own(cloud.resources, request)
        .filter(({ kind }) => kind === request.kind)
        .map(({ id }) => id),
    }),
    deleteResource(request) {
      const doomed = own(cloud.resources, request).filter(({ id }) => id === request.id);
      cloud.resources = cloud.resources.filter((resource) => !doomed.includes(resource));
    },
  };
  const handlers = Object.entries(effects).map(([name, effect]) => [
    name,
    async ({ request }, reply) => {
      try {
        cloud.calls.push({ name, request });
        await cloud.before(name, request);
        const response = effect(request) ?? {};
        await cloud.after(name, request);
        reply(null, response);
      } catch (error) {
        reply(error);
      }
    },
  ]);
  const server = new Server();
  server.addService(ProviderServiceService, Object.fromEntries(handlers));
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  return Object.assign(cloud, { address: `127.0.0.1:${port}`, stop: () => server.forceShutdown() });
}
