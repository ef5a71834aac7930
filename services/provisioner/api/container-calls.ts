import type {
  Duration,
  Machine,
  NetworkInterface,
  NewBridge,
  Project,
  ProviderResource,
} from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { hideInUrls } from "../../../libs/api/redaction/hide.js";
import { toDuration } from "../../../libs/api/units.js";
import { instanceSettingsOf } from "../../../libs/model/machine/settings.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { retryConflicts } from "../../../libs/store/store.js";
import { prepareInterfaces, releaseAddresses } from "../containers/addresses.js";
import { type ContainerPlace, planBridges } from "../containers/bridges.js";
import { recordHostNetwork } from "../containers/host-network.js";
import { recordSupport } from "../containers/support.js";
import { requireInstance } from "../edits/edit.js";
import { profileNodes } from "../graph/plan-resources.js";
import { firstBootConfigOf, publicBootConfigOf, unsealedBootConfigOf } from "../machines/boot.js";
import { ownerOf } from "../providers/driver.js";
import type { Methods } from "./handlers.js";
import { itemByItem, machineByMachine, Reach } from "./reach.js";

type ContainerCalls = Methods<
  | "setSupportedContainers"
  | "getContainerConfig"
  | "getContainerManagerConfig"
  | "getContainerProfiles"
  | "planContainerBridges"
  | "prepareContainerInterfaces"
  | "setHostNetwork"
  | "releaseContainerAddresses"
>;

async function containerNamed(reach: Reach, name: string): Promise<Whole<Machine>> {
  const machine = await reach.machine(name);
  if (machine.spec.container === undefined)
    throw failedPrecondition("NOT_A_CONTAINER", `the machine ${name} is not a container`);
  return machine;
}

export function containerCalls(context: ServiceContext): ContainerCalls {
  const { store, installation } = context;
  const projectOf = ({ project: name }: Reach): Promise<Whole<Project>> =>
    getResource(store, kinds.project, { project: "", name });

  async function reachOfHost(call: Call, project: string): Promise<Reach> {
    const reach = await Reach.of(store, call, project);
    if (reach.own) requireInstance(reach.own);
    return reach;
  }

  /** The agent's containers that boot from a cloud image, by cloud-init. One of nspawn's does not. */
  async function cloudContainersOf(reach: Reach): Promise<Whole<Machine>[]> {
    const names = reach.own ? await reach.containersOn(reach.own) : [];
    const containers = await Promise.all(names.map((name) => store.get(kinds.machine, reach.project, name)));
    return containers.flatMap((machine) => (machine && machine.spec.container?.type !== "nspawn" ? machine : []));
  }

  async function placeOf(reach: Reach, name: string): Promise<ContainerPlace> {
    const container = await containerNamed(reach, name);
    const host = await reach.machine(container.spec.container?.host ?? "");
    requireInstance(host);
    return {
      container,
      host,
      subnets: await store.all(kinds.subnet, reach.project),
      settings: instanceSettingsOf((await projectOf(reach)).spec),
    };
  }

  return {
    setSupportedContainers: {
      access: "member",
      async handle({ project, items }, call) {
        const reach = await Reach.of(store, call, project);
        return machineByMachine(items, async ({ machine, names }) => {
          const host = await reach.machine(machine);
          const containers = await Promise.all(
            (await reach.containersOn(host)).map((name) => store.get(kinds.machine, reach.project, name)),
          );
          return reach.commit(
            recordSupport(
              host,
              names,
              containers.filter((container) => container !== undefined),
            ),
          );
        });
      },
    },
    getContainerConfig: {
      access: "member",
      async handle({ project: name }, call) {
        const reach = await Reach.of(store, call, name);
        const project = await projectOf(reach);
        if (call.caller?.type !== "agent") return firstBootConfigOf(project);
        const isStartingOne = (await cloudContainersOf(reach)).some(({ status }) => status.instanceId === "");
        return isStartingOne ? unsealedBootConfigOf(context, project) : publicBootConfigOf(project);
      },
    },
    getContainerManagerConfig: {
      access: "member",
      async handle({ project: name, type }, call) {
        const reach = await Reach.of(store, call, name);
        const project = await projectOf(reach);
        const mayHaveLogin = call.caller?.type !== "agent" || (await cloudContainersOf(reach)).length > 0;
        const { containerNetworking: networking, imageServer: url } = instanceSettingsOf(project.spec);
        const imageServer = mayHaveLogin ? url : hideInUrls(url);
        const common = { "project-uid": project.metadata.uid, owner: ownerOf(installation.id, project), networking };
        return { settings: { ...common, ...(type === "lxd" && imageServer && { "image-server": imageServer }) } };
      },
    },
    getContainerProfiles: {
      access: "member",
      async handle({ project, machines }, call) {
        const reach = await reachOfHost(call, project);
        const owner = ownerOf(installation.id, await projectOf(reach));
        return itemByItem(machines, { profiles: [] as ProviderResource[] }, async (name) => ({
          profiles: profileNodes(owner, (await placeOf(reach, name)).container).map(({ description }) => description),
        }));
      },
    },
    planContainerBridges: {
      access: "member",
      async handle({ project, machines }, call) {
        const reach = await reachOfHost(call, project);
        return itemByItem(
          machines,
          { bridges: [] as NewBridge[], delay: undefined as Duration | undefined },
          async (name) => {
            const { bridges, delayMs } = planBridges(await placeOf(reach, name));
            return { bridges, delay: toDuration(delayMs) };
          },
        );
      },
    },
    prepareContainerInterfaces: {
      access: "member",
      async handle({ project, machines }, call) {
        const reach = await reachOfHost(call, project);
        const hosts = await store.all(kinds.host, reach.project);
        const clusters = await store.all(kinds.cluster, reach.project);
        const inUse = new Set([
          ...hosts.flatMap(({ status }) => status.facts?.addresses ?? []),
          ...clusters.flatMap(({ spec }) => spec.ingresses.map(({ address }) => address)),
        ]);
        return itemByItem(machines, { interfaces: [] as NetworkInterface[] }, async (name) => ({
          interfaces:
            (await reach.commit(prepareInterfaces(await placeOf(reach, name), inUse)))?.status?.interfaces ?? [],
        }));
      },
    },
    setHostNetwork: {
      access: "member",
      async handle({ project, machine: name, interfaces }, call) {
        const reach = await Reach.of(store, call, project);
        return retryConflicts(async () => {
          const machine = await reach.machine(name);
          return (await reach.commit(recordHostNetwork(machine, interfaces))) ?? machine;
        });
      },
    },
    releaseContainerAddresses: {
      access: "member",
      async handle({ project, machines }, call) {
        const reach = await Reach.of(store, call, project);
        return machineByMachine(machines, async (name) =>
          reach.commit(
            releaseAddresses(await containerNamed(reach, name), await store.all(kinds.subnet, reach.project)),
          ),
        );
      },
    },
  };
}
