import {
  type DescribeResponse,
  Instance,
  type InstanceSpec,
  type LxdSettings,
  type NetworkInterface,
} from "../../api/index.js";
import { type Backend, instanceIdFor, notOurs } from "../backend.js";
import { LxdClient } from "./client.js";
import { throwCreateError } from "./errors.js";
import { instanceRequest, MACHINE_KEY } from "./instance-request.js";
import { type LxdConfig, LxdResources, membersOf, OWNER_KEY, onMember } from "./resources.js";

type LxdInstance = Readonly<{
  name: string;
  status: string;
  location: string;
  config: LxdConfig;
  /** The instance's own devices, and those of its profiles. */
  expanded_devices?: Readonly<Record<string, LxdConfig>>;
}>;

/** The disk from which Incus's own agent is installed in a virtual machine. */
const AGENT_DISK = { type: "disk", source: "agent:config" };

function instanceOf({ name, location, config }: LxdInstance): Instance {
  return Instance.fromPartial({ id: name, machineUid: config[MACHINE_KEY], zone: onMember(location).target });
}

/** Incus refuses to start the images of Rocky Linux, AlmaLinux and some others without its agent's disk. */
function lacksAgentDisk({ config, expanded_devices: devices = {} }: LxdInstance): boolean {
  if (config["image.requirements.cdrom_agent"] !== "true") return false;
  return !Object.values(devices).some(({ source }) => source === AGENT_DISK.source);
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
      await this.#create(spec, interfaces, signal);
      found = await client.call<LxdInstance>("GET", path, signal);
    }

    if (found.config[OWNER_KEY] !== this.#owner) throw notOurs(path.join("/"));
    if (lacksAgentDisk(found)) await client.call("PATCH", path, signal, { devices: { "incus-agent": AGENT_DISK } });
    if (found.status !== "Running")
      await client.call("PUT", [...path, "state"], signal, { action: "start", timeout: -1 });
    return { ...instanceOf(found), displayName: spec.name };
  }

  async list(signal: AbortSignal): Promise<Instance[]> {
    const all = await this.#client.all<LxdInstance>(["instances"], signal);
    // `lxc copy` copies the tags too, so a user's copy is told apart by its name.
    const isOwned = ({ name, config }: LxdInstance): boolean =>
      config?.[OWNER_KEY] === this.#owner && name === instanceIdFor("oakum", config[MACHINE_KEY] ?? "");
    return all.filter(isOwned).map(instanceOf);
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const path = ["instances", instanceIdFor("oakum", machineUid)];
    const found = await this.#client.find<LxdInstance>(path, signal);
    if (found?.config[OWNER_KEY] !== this.#owner) return;
    if (found.status !== "Stopped")
      await this.#client.call("PUT", [...path, "state"], signal, { action: "stop", force: true, timeout: -1 });
    await this.#client.call("DELETE", path, signal);
  }

  readConsole(machineUid: string, signal: AbortSignal): Promise<string> {
    return this.#client.readText(["instances", instanceIdFor("oakum", machineUid), "console"], signal);
  }

  async #create(spec: InstanceSpec, interfaces: readonly NetworkInterface[], signal: AbortSignal): Promise<void> {
    const request = instanceRequest(spec, interfaces, this.#settings, this.#owner);
    await this.#client.call("POST", ["instances"], signal, request, onMember(spec.zone)).catch(throwCreateError);
  }
}
