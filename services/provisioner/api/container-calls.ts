// The calls with which an agent prepares its host for containers, and starts them.
import type { Duration, Machine, NetworkInterface, NewBridge, ProviderResource } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { hideInUrls } from "../../../libs/api/redaction/hide.js";
import { toDuration } from "../../../libs/api/units.js";
import { instanceSettingsOf } from "../../../libs/model/machine/settings.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { prepareInterfaces } from "../containers/addresses.js";
import { type ContainerPlace, planBridges } from "../containers/bridges.js";
import { recordHostNetwork } from "../containers/host-network.js";
import { recordSupport } from "../containers/support.js";
import { requireInstance } from "../edits/edit.js";
import { profileNodes } from "../graph/plan-resources.js";
import { firstBootConfigOf, publicBootConfigOf, unsealedBootConfigOf } from "../machines/boot.js";
import { ownerOf } from "../providers/driver.js";
import { itemByItem, machineByMachine } from "./batches.js";
import { MachineAccess } from "./machine-access.js";
import type { Methods } from "./methods.js";

type ContainerCalls = Methods<
  | "setSupportedContainers"
  | "getContainerConfig"
  | "getContainerManagerConfig"
  | "getContainerProfiles"
  | "planContainerBridges"
  | "prepareContainerInterfaces"
  | "setHostNetwork"
>;

async function readContainersOn(store: Store, access: MachineAccess, host: Whole<Machine>): Promise<Whole<Machine>[]> {
  const names = await access.containersOn(host);
  const containers = await Promise.all(names.map((name) => store.get(kinds.machine, access.project, name)));
  return containers.filter((container) => container !== undefined);
}

/** Resolves to those of an agent's containers that boot a cloud image with cloud-init. nspawn's containers do not. */
async function cloudContainersOf(store: Store, access: MachineAccess): Promise<Whole<Machine>[]> {
  const containers = access.ownMachine ? await readContainersOn(store, access, access.ownMachine) : [];
  return containers.filter(({ spec }) => spec.container?.type !== "nspawn");
}

async function readPlace(store: Store, access: MachineAccess, containerName: string): Promise<ContainerPlace> {
  const container = await access.container(containerName);
  const host = await access.machine(container.spec.container?.host ?? "");
  requireInstance(host);
  const subnets = await store.all(kinds.subnet, access.project);
  const project = await access.readProject();
  return { container, host, subnets, settings: instanceSettingsOf(project.spec) };
}

/** Resolves to the addresses of a project's hosts and ingresses, which no container may be given. */
async function addressesInUse(store: Store, project: string): Promise<Set<string>> {
  const hosts = await store.all(kinds.host, project);
  const clusters = await store.all(kinds.cluster, project);
  return new Set([
    ...hosts.flatMap(({ status }) => status.facts?.addresses ?? []),
    ...clusters.flatMap(({ spec }) => spec.ingresses.map(({ address }) => address)),
  ]);
}

export function containerCalls(context: ServiceContext): ContainerCalls {
  const { store, installation } = context;

  /** Does what `MachineAccess.of` does, and also refuses an agent whose own machine has no instance yet. */
  async function provisionedAccess(call: Call, project: string): Promise<MachineAccess> {
    const access = await MachineAccess.of(store, call, project);
    if (access.ownMachine) requireInstance(access.ownMachine);
    return access;
  }

  return {
    setSupportedContainers: {
      access: "member",
      async handle({ project, items }, call) {
        const access = await MachineAccess.of(store, call, project);
        return machineByMachine(items, async ({ machine, names: types }) => {
          const host = await access.machine(machine);
          const containers = await readContainersOn(store, access, host);
          return access.commit(recordSupport(host, types, containers));
        });
      },
    },
    getContainerConfig: {
      access: "member",
      async handle(request, call) {
        const access = await MachineAccess.of(store, call, request.project);
        const project = await access.readProject();
        if (call.caller?.type !== "agent") return firstBootConfigOf(project);

        // The cloud-config can hold secrets, so an agent gets it only while it has a container to start with it.
        const containers = await cloudContainersOf(store, access);
        const isStartingOne = containers.some(({ status }) => status.instanceId === "");
        return isStartingOne ? unsealedBootConfigOf(context, project) : publicBootConfigOf(project);
      },
    },
    getContainerManagerConfig: {
      access: "member",
      async handle(request, call) {
        const access = await MachineAccess.of(store, call, request.project);
        const project = await access.readProject();
        // The image server's URL can hold a login, which an agent gets only if it has a container that needs images.
        const maySeeLogin = call.caller?.type !== "agent" || (await cloudContainersOf(store, access)).length > 0;
        const { containerNetworking, imageServer } = instanceSettingsOf(project.spec);
        const settings: Record<string, string> = {
          "project-uid": project.metadata.uid,
          owner: ownerOf(installation.id, project),
          networking: containerNetworking,
        };
        if (request.type === "lxd" && imageServer !== "") {
          settings["image-server"] = maySeeLogin ? imageServer : hideInUrls(imageServer);
        }
        return { settings };
      },
    },
    getContainerProfiles: {
      access: "member",
      async handle({ project, machines }, call) {
        const access = await provisionedAccess(call, project);
        const owner = ownerOf(installation.id, await access.readProject());
        return itemByItem(machines, { profiles: [] as ProviderResource[] }, async (name) => {
          const { container } = await readPlace(store, access, name);
          return { profiles: profileNodes(owner, container).map(({ description }) => description) };
        });
      },
    },
    planContainerBridges: {
      access: "member",
      async handle({ project, machines }, call) {
        const access = await provisionedAccess(call, project);
        const blank: { bridges: NewBridge[]; delay: Duration | undefined } = { bridges: [], delay: undefined };
        return itemByItem(machines, blank, async (name) => {
          const { bridges, delayMs } = planBridges(await readPlace(store, access, name));
          return { bridges, delay: toDuration(delayMs) };
        });
      },
    },
    prepareContainerInterfaces: {
      access: "member",
      async handle({ project, machines }, call) {
        const access = await provisionedAccess(call, project);
        const inUse = await addressesInUse(store, access.project);
        return itemByItem(machines, { interfaces: [] as NetworkInterface[] }, async (name) => {
          const place = await readPlace(store, access, name);
          const container = await access.commit(prepareInterfaces(place, inUse));
          return { interfaces: container?.status?.interfaces ?? [] };
        });
      },
    },
    setHostNetwork: {
      access: "member",
      async handle({ project, machine: name, interfaces }, call) {
        const access = await MachineAccess.of(store, call, project);
        return retryConflicts(async () => {
          const machine = await access.machine(name);
          const updated = await access.commit(recordHostNetwork(machine, interfaces));
          return updated ?? machine;
        });
      },
    },
  };
}
