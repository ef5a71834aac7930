import { deepEqual } from "fast-equals";
import type { InstanceProfile, LxdSettings, ProviderResource, VolumeDescription } from "../../api/index.js";
import { sha256 } from "../../base/digest.js";
import { notOurs, type Resources } from "../backend.js";
import type { LxdClient } from "./client.js";

export const OWNER_KEY = "user.oakum.owner";
const ID_KEY = "user.oakum.id";

export type Config = Readonly<Record<string, string>>;
type Thing = Readonly<{
  name: string;
  config?: Config | null;
  description?: string;
  devices?: object;
  location?: string;
}>;
type Found = Readonly<{ id: string; path: string[]; target: string }>;

/** A network's name is that of its bridge, which has at most 15 characters. */
export const networkName = (id: string): string =>
  id.startsWith("oakum-network-") ? `ok${sha256(id).slice(0, 13)}` : id;

export const onMember = (target: string): Config => (target === "" || target === "none" ? {} : { target });

export async function membersOf(
  client: LxdClient,
  signal: AbortSignal,
): Promise<{ server_name: string; status: string }[]> {
  const { enabled } = await client.call<{ enabled: boolean }>("GET", ["cluster"], signal);
  return enabled ? client.all(["cluster", "members"], signal) : [];
}

export class LxdResources implements Resources {
  readonly #client: LxdClient;
  readonly #settings: LxdSettings;
  readonly #owner: string;

  constructor(client: LxdClient, settings: LxdSettings, owner: string) {
    this.#client = client;
    this.#settings = settings;
    this.#owner = owner;
  }

  async ensure(
    { id, network, profile, volume }: ProviderResource,
    _: readonly string[],
    signal: AbortSignal,
  ): Promise<string> {
    const tags = { [OWNER_KEY]: this.#owner, [ID_KEY]: id };
    if (profile) await this.#ensureProfile(id, profile, tags, signal);
    if (volume) await this.#ensureVolume(id, volume, tags, signal);
    if (network === undefined) return id;
    const [family, other] = network.gateway.includes(":") ? ["ipv6", "ipv4"] : ["ipv4", "ipv6"];
    const address = `${network.gateway}/${network.cidr.split("/")[1]}`;
    const config = { [`${family}.address`]: address, [`${family}.nat`]: "true", [`${other}.address`]: "none", ...tags };
    await this.#ensureNetwork(networkName(id), config, signal);
    return networkName(id);
  }

  async list(kind: string, signal: AbortSignal): Promise<string[]> {
    return (await this.#owned(kind, signal)).map(({ id }) => id);
  }

  async delete(kind: string, id: string, signal: AbortSignal): Promise<void> {
    for (const { path, target } of (await this.#owned(kind, signal)).filter((found) => found.id === id))
      await this.#client.call("DELETE", path, signal, undefined, onMember(target));
  }

  async #owned(kind: string, signal: AbortSignal): Promise<Found[]> {
    const pools = kind === "volume" ? await this.#client.all<Thing>(["storage-pools"], signal) : undefined;
    const found: Found[] = [];
    for (const folder of pools?.map(({ name }) => ["storage-pools", name, "volumes", "custom"]) ?? [[`${kind}s`]]) {
      for (const { name, config, location = "" } of await this.#client.all<Thing>(folder, signal)) {
        // A snapshot is listed as VOLUME/NAME, with its volume's config.
        if (config?.[OWNER_KEY] === this.#owner && !name.includes("/"))
          found.push({ id: config[ID_KEY] ?? name, path: [...folder, name], target: location });
      }
    }
    return found;
  }

  async #findOwn(path: readonly string[], signal: AbortSignal, query: Config = {}): Promise<Thing | undefined> {
    const thing = await this.#client.find<Thing>(path, signal, query);
    if (thing && thing.config?.[OWNER_KEY] !== this.#owner) throw notOurs(path.join("/"));
    return thing;
  }

  async #ensureProfile(name: string, profile: InstanceProfile, tags: Config, signal: AbortSignal): Promise<void> {
    const devices = Object.entries(profile.devices).map(([device, { type, config }]) => [device, { ...config, type }]);
    const wanted = {
      description: profile.description,
      config: { ...profile.config, ...tags },
      devices: Object.fromEntries(devices),
    };
    const have = await this.#findOwn(["profiles", name], signal);
    if (have === undefined) await this.#client.call("POST", ["profiles"], signal, { name, ...wanted });
    else if (!deepEqual({ description: have.description, config: have.config, devices: have.devices }, wanted))
      await this.#client.call("PUT", ["profiles", name], signal, wanted);
  }

  async #ensureVolume(
    name: string,
    { pool, size, zone }: VolumeDescription,
    tags: Config,
    signal: AbortSignal,
  ): Promise<void> {
    const folder = ["storage-pools", pool || this.#settings.pool, "volumes", "custom"];
    if (await this.#findOwn([...folder, name], signal, onMember(zone))) return;
    const content_type = this.#settings.virtualMachines ? "block" : "filesystem";
    await this.#client.call(
      "POST",
      folder,
      signal,
      { name, content_type, config: { size: `${size}B`, ...tags } },
      onMember(zone),
    );
  }

  async #ensureNetwork(name: string, config: Config, signal: AbortSignal): Promise<void> {
    const client = this.#client;
    const seen = await client.find<Thing & { status: string; locations?: string[] }>(["networks", name], signal);
    if (seen && seen.status !== "Pending") {
      if (seen.config?.[OWNER_KEY] !== this.#owner) throw notOurs(`networks/${name}`);
      if (Object.entries(config).some(([key, value]) => seen.config?.[key] !== value))
        await client.call("PATCH", ["networks", name], signal, { config });
      return;
    }
    // In a cluster, a network is announced on each member before it is made. Until then it can hold no tag.
    for (const { server_name: target } of await membersOf(client, signal)) {
      if (!seen?.locations?.includes(target))
        await client.call("POST", ["networks"], signal, { name, type: "bridge" }, { target });
    }
    await client.call("POST", ["networks"], signal, { name, type: "bridge", config });
  }
}
