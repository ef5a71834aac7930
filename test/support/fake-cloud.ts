// An external provider that only keeps records. Nothing boots, so no agent ever calls; cloud.ts has one with agents.
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { Instance, ProviderServiceService } from "../../libs/api/index.js";

/** Returns what each call of the provider API does to the cloud's records, and what it answers. */
function effectsOn(cloud) {
  const visibleIn = (records, account) => records.filter(({ owner }) => cloud.isVisibleTo(owner, account.owner));
  const instancesOf = (machineUid, account) =>
    visibleIn(cloud.instances, account).filter((instance) => instance.machineUid === machineUid);

  return {
    describe: () => ({ zones: cloud.zones, resourceKinds: ["network", "profile", "volume", "balancer"] }),
    startInstance({ account, spec }) {
      if (instancesOf(spec.machineUid, account).length === 0) {
        cloud.instances.push({ ...spec, spec, owner: account.owner, id: `i-${++cloud.made}`, atMs: Date.now() });
      }
      return Instance.fromPartial(instancesOf(spec.machineUid, account)[0]);
    },
    listInstances({ account }) {
      const listed = visibleIn(cloud.instances, account).filter(({ atMs }) => atMs + cloud.listLagMs <= Date.now());
      return { instances: listed.map(Instance.fromPartial) };
    },
    stopInstance({ account, machineUid }) {
      const stopped = instancesOf(machineUid, account);
      cloud.instances = cloud.instances.filter((instance) => !stopped.includes(instance));
      return {};
    },
    ensureResource({ account, resource, dependencies }) {
      const others = cloud.resources.filter(({ id }) => id !== resource.id);
      cloud.resources = [...others, { ...resource, dependencies, owner: account.owner }];
      if (resource.balancer) return { result: resource.balancer.address || "198.51.100.1" };
      return { result: resource.id };
    },
    listResources({ account, kind }) {
      const listed = visibleIn(cloud.resources, account).filter((resource) => resource.kind === kind);
      return { ids: listed.map(({ id }) => id) };
    },
    deleteResource({ account, id }) {
      const deleted = visibleIn(cloud.resources, account).filter((resource) => resource.id === id);
      cloud.resources = cloud.resources.filter((resource) => !deleted.includes(resource));
      return {};
    },
  };
}

/** Starts the provider on a loopback port. A test may read and change every field of the result. */
export async function fakeCloud() {
  const cloud = {
    instances: [],
    resources: [],
    zones: [],
    /** Every call so far, as `{ name, request }`. */
    calls: [],
    /** The number of instances that were ever made. */
    made: 0,
    /** How long a new instance is missing from listings. */
    listLagMs: 0,
    /** These run before and after each call's effect, with its name and request. They may throw, or wait. */
    before: async () => {},
    after: async () => {},
    isVisibleTo: (owner, caller) => owner === caller,
  };

  const handlers = {};
  for (const [name, effect] of Object.entries(effectsOn(cloud))) {
    handlers[name] = async ({ request }, reply) => {
      try {
        cloud.calls.push({ name, request });
        await cloud.before(name, request);
        const response = effect(request);
        await cloud.after(name, request);
        reply(null, response);
      } catch (error) {
        reply(error);
      }
    };
  }

  const server = new Server();
  server.addService(ProviderServiceService, handlers);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  cloud.address = `127.0.0.1:${port}`;
  cloud.stop = () => server.forceShutdown();
  return cloud;
}
