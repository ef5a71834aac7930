import {
  type DescribeResponse,
  Instance,
  type InstanceSpec,
  type LxdSettings,
  type NetworkInterface,
} from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { type Backend, instanceIdFor, notOurs, ProviderError, subnetsIn } from "../backend.js";
import { networkConfigFor } from "../boot.js";
import { LxdClient } from "./client.js";
import { type Config, LxdResources, membersOf, networkName, OWNER_KEY, onMember } from "./resources.js";

type LxdInstance = Readonly<{ name: string; status: string; location: string; config: Config }>;

const MACHINE_KEY = "user.oakum.machine";

function instanceOf({ name, location, config }: LxdInstance): Instance {
  return Instance.fromPartial({ id: name, machineUid: config[MACHINE_KEY], zone: onMember(location).target });
}

/** Containers or virtual machines on an LXD server. A cluster's members are its zones. */
export class LxdBackend implements Backend {
  readonly resources: LxdResources;
  readonly #client: LxdClient;
  readonly #settings: LxdSettings;
  readonly #owner: string;

  constructor(settings: LxdSettings, owner: string, clientKey = "") {
    this.#client = new LxdClient(settings, clientKey);
    this.#settings = settings;
    this.#owner = owner;
    this.resources = new LxdResources(this.#client, settings, owner);
  }

  async describe(signal: AbortSignal): Promise<DescribeResponse> {
    const { auth } = await this.#client.call<{ auth: string }>("GET", [], signal);
    if (auth !== "trusted") throw new Error("LXD does not trust clientCertificate; add it with `lxc config trust add`");
    const members = await membersOf(this.#client, signal);
    const zones = members.filter(({ status }) => status === "Online").map(({ server_name }) => server_name);
    return { zones, resourceKinds: ["network", "profile", "volume"] };
  }

  async start(
    spec: InstanceSpec,
    signal: AbortSignal,
    interfaces: readonly NetworkInterface[] = [],
  ): Promise<Instance> {
    const client = this.#client;
    const path = ["instances", instanceIdFor("oakum", spec.machineUid)];
    let found = await client.find<LxdInstance>(path, signal);
    if (found === undefined) {
      await client
        .call("POST", ["instances"], signal, this.#request(spec, interfaces), onMember(spec.zone))
        .catch((error: unknown) => {
          throw /no space left|quota|reached maximum/i.test(messageOf(error))
            ? new ProviderError("InsufficientResources", messageOf(error))
            : error;
        });
      found = await client.call<LxdInstance>("GET", path, signal);
    }
    if (found.config[OWNER_KEY] !== this.#owner) throw notOurs(path.join("/"));
    if (found.status !== "Running")
      await client.call("PUT", [...path, "state"], signal, { action: "start", timeout: -1 });
    return { ...instanceOf(found), displayName: spec.name };
  }

  async list(signal: AbortSignal): Promise<Instance[]> {
    const all = await this.#client.all<LxdInstance>(["instances"], signal);
    // `lxc copy` copies the tags, but not the name.
    const isOwn = ({ name, config }: LxdInstance): boolean =>
      config?.[OWNER_KEY] === this.#owner && name === instanceIdFor("oakum", config[MACHINE_KEY] ?? "");
    return all.filter(isOwn).map(instanceOf);
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const path = ["instances", instanceIdFor("oakum", machineUid)];
    const found = await this.#client.find<LxdInstance>(path, signal);
    if (found?.config[OWNER_KEY] !== this.#owner) return;
    if (found.status !== "Stopped")
      await this.#client.call("PUT", [...path, "state"], signal, { action: "stop", force: true, timeout: -1 });
    await this.#client.call("DELETE", path, signal);
  }

  #request(spec: InstanceSpec, interfaces: readonly NetworkInterface[]): object {
    const { pool, profiles, virtualMachines } = this.#settings;
    const { cores, memory, rootDisk, rootDiskPool } = spec.constraints ?? {};
    const { source = "", server = "" } = spec.images[0] ?? {};
    const nics = [
      ...subnetsIn(spec).map(({ id }) => ({ network: networkName(id) })),
      ...interfaces.map(({ parent, mac }) => ({ nictype: "bridged", parent, hwaddr: mac })),
    ].map((nic, at) => [`eth${at}`, { type: "nic", name: `eth${at}`, ...nic }]);
    const disks = spec.volumes.map(({ name, id, path, ...volume }) => [
      `volume-${name}`,
      { type: "disk", source: id, pool: volume.pool || pool, ...(path && { path }) },
    ]);
    const root = { type: "disk", path: "/", pool: rootDiskPool || pool, ...(rootDisk && { size: `${rootDisk}B` }) };
    return {
      name: instanceIdFor("oakum", spec.machineUid),
      description: `${spec.project}/${spec.name}`,
      type: virtualMachines ? "virtual-machine" : "container",
      source: {
        type: "image",
        [/^[0-9a-f]{12,64}$/.test(source) ? "fingerprint" : "alias"]: source,
        ...(server && { server, protocol: "simplestreams", mode: "pull" }),
      },
      profiles: [...profiles, ...spec.profiles],
      devices: Object.fromEntries([["root", root], ...nics, ...disks]),
      config: {
        ...Object.fromEntries(Object.entries(spec.tags).map(([key, value]) => [`user.tag.${key}`, value])),
        [OWNER_KEY]: this.#owner,
        [MACHINE_KEY]: spec.machineUid,
        "boot.autostart": "true",
        "cloud-init.user-data": spec.boot?.userData,
        ...(interfaces.length > 0 && { "cloud-init.network-config": networkConfigFor(interfaces) }),
        ...(cores && { "limits.cpu": String(cores) }),
        ...(memory && { "limits.memory": `${memory}B` }),
      },
    };
  }
}
