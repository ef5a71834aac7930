import { deepEqual } from "fast-equals";
import type {
  InstanceProfile,
  LxdSettings,
  NetworkDescription,
  ProviderResource,
  VolumeDescription,
} from "../../api/index.js";
import { sha256 } from "../../base/digest.js";
import { notOurs, type Resources } from "../backend.js";
import type { LxdClient } from "./client.js";
import { throwCreateError } from "./errors.js";

export const OWNER_KEY = "user.oakum.owner";
const ID_KEY = "user.oakum.id";

export type LxdConfig = Readonly<Record<string, string>>;

/** A network, a profile, a volume or a pool, as LXD describes it. */
type LxdObject = Readonly<{
  name: string;
  config?: LxdConfig | null;
  description?: string;
  devices?: object;
  location?: string;
}>;

/** `id` is oakum's id for the object, and `target` is the cluster member that has it. */
type OwnedObject = Readonly<{ id: string; path: string[]; target: string }>;

/** Returns LXD's name for a network. That is also the name of its bridge, and so has at most 15 characters. */
export function networkName(id: string): string {
  return id.startsWith("oakum-network-") ? `ok${sha256(id).slice(0, 13)}` : id;
}

/** Returns the query that directs a call to one member of a cluster. A server on its own says that it is `none`. */
export function onMember(target: string): LxdConfig {
  return target === "" || target === "none" ? {} : { target };
}

function networkConfig({ cidr, gateway }: NetworkDescription): LxdConfig {
  const isIpv6 = gateway.includes(":");
  const family = isIpv6 ? "ipv6" : "ipv4";
  const otherFamily = isIpv6 ? "ipv4" : "ipv6";
  return {
    [`${family}.address`]: `${gateway}/${cidr.split("/")[1]}`,
    [`${family}.nat`]: "true",
    [`${otherFamily}.address`]: "none",
  };
}

/** Resolves to the members of an LXD cluster. A server on its own has none. */
export async function membersOf(
  client: LxdClient,
  signal: AbortSignal,
): Promise<{ server_name: string; status: string }[]> {
  const { enabled } = await client.call<{ enabled: boolean }>("GET", ["cluster"], signal);
  return enabled ? client.all(["cluster", "members"], signal) : [];
}

/** One owner's networks, profiles and volumes at an LXD server. */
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
    if (profile) await this.#ensureProfile(id, profile, tags, signal).catch(throwCreateError);
    if (volume) await this.#ensureVolume(id, volume, tags, signal).catch(throwCreateError);
    if (network === undefined) return id;
    await this.#ensureNetwork(networkName(id), { ...networkConfig(network), ...tags }, signal);
    return networkName(id);
  }

  async list(kind: string, signal: AbortSignal): Promise<string[]> {
    return (await this.#owned(kind, signal)).map(({ id }) => id);
  }

  async delete(kind: string, id: string, signal: AbortSignal): Promise<void> {
    const owned = await this.#owned(kind, signal);
    for (const { path, target } of owned.filter((found) => found.id === id)) {
      await this.#client.call("DELETE", path, signal, undefined, onMember(target));
    }
  }

  /** Resolves to the paths under which LXD lists a kind. Volumes are listed pool by pool. */
  async #collectionsOf(kind: string, signal: AbortSignal): Promise<string[][]> {
    if (kind !== "volume") return [[`${kind}s`]];
    const pools = await this.#client.all<LxdObject>(["storage-pools"], signal);
    return pools.map(({ name }) => ["storage-pools", name, "volumes", "custom"]);
  }

  async #owned(kind: string, signal: AbortSignal): Promise<OwnedObject[]> {
    const found: OwnedObject[] = [];
    for (const collection of await this.#collectionsOf(kind, signal)) {
      for (const { name, config, location = "" } of await this.#client.all<LxdObject>(collection, signal)) {
        // A snapshot is listed as VOLUME/NAME, with its volume's config.
        if (config?.[OWNER_KEY] === this.#owner && !name.includes("/"))
          found.push({ id: config[ID_KEY] ?? name, path: [...collection, name], target: location });
      }
    }
    return found;
  }

  /** Resolves to the object at a path, if there is one, and rejects if that belongs to someone else. */
  async #findOwn(path: readonly string[], signal: AbortSignal, query: LxdConfig = {}): Promise<LxdObject | undefined> {
    const object = await this.#client.find<LxdObject>(path, signal, query);
    if (object && object.config?.[OWNER_KEY] !== this.#owner) throw notOurs(path.join("/"));
    return object;
  }

  async #ensureProfile(name: string, profile: InstanceProfile, tags: LxdConfig, signal: AbortSignal): Promise<void> {
    const devices = Object.entries(profile.devices).map(([device, { type, config }]) => [device, { ...config, type }]);
    const wanted = {
      description: profile.description,
      config: { ...profile.config, ...tags },
      devices: Object.fromEntries(devices),
    };
    const existing = await this.#findOwn(["profiles", name], signal);
    if (existing === undefined) {
      await this.#client.call("POST", ["profiles"], signal, { name, ...wanted });
      return;
    }
    const actual = { description: existing.description, config: existing.config, devices: existing.devices };
    if (!deepEqual(actual, wanted)) await this.#client.call("PUT", ["profiles", name], signal, wanted);
  }

  async #ensureVolume(
    name: string,
    { pool, size, zone }: VolumeDescription,
    tags: LxdConfig,
    signal: AbortSignal,
  ): Promise<void> {
    const collection = ["storage-pools", pool || this.#settings.pool, "volumes", "custom"];
    if (await this.#findOwn([...collection, name], signal, onMember(zone))) return;
    const contentType = this.#settings.virtualMachines ? "block" : "filesystem";
    const volume = { name, content_type: contentType, config: { size: `${size}B`, ...tags } };
    await this.#client.call("POST", collection, signal, volume, onMember(zone));
  }

  async #ensureNetwork(name: string, config: LxdConfig, signal: AbortSignal): Promise<void> {
    const client = this.#client;
    const existing = await client.find<LxdObject & { status: string; locations?: string[] }>(
      ["networks", name],
      signal,
    );
    if (existing && existing.status !== "Pending") {
      if (existing.config?.[OWNER_KEY] !== this.#owner) throw notOurs(`networks/${name}`);
      const differs = Object.entries(config).some(([key, value]) => existing.config?.[key] !== value);
      if (differs) await client.call("PATCH", ["networks", name], signal, { config });
      return;
    }

    // In a cluster, a network is announced on each member before it is made. Until then it can hold no tag.
    for (const { server_name: target } of await membersOf(client, signal)) {
      if (!existing?.locations?.includes(target))
        await client.call("POST", ["networks"], signal, { name, type: "bridge" }, { target });
    }
    await client.call("POST", ["networks"], signal, { name, type: "bridge", config });
  }
}
