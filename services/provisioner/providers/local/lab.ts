import { join } from "node:path";
import { tryLock } from "../../../../libs/base/file-lock.js";
import { namesIn, readJson } from "../../../../libs/base/files.js";

/** What a host's `host.json` holds. */
export type LabHost = Readonly<{
  owner: string;
  machineUid: string;
  zone: string;
  project: string;
  hostname: string;
  address: string;
  cores: number;
  memoryBytes: number;
  /** Whether the folder that OAKUM_LOCAL_LAYER names lies over the base image in the host's root. */
  hasLayer?: boolean;
}>;

/** A /24 whose first address is the machine's end of the link. `prefix` is its first three numbers. */
export type LabNetwork = Readonly<{ prefix: string; link: string }>;

export function gatewayOf({ prefix }: LabNetwork): string {
  return `${prefix}.1`;
}

type LabFile = "wanted" | "keeper.lock" | "keeper.log" | "network.json" | "reserved.json" | "up" | "hosts" | "drafts";
type LabHostFile = "host.json" | "cgroups.json" | "booted" | "failure" | "console.log" | "root";

/**
 * A lab is the local hosts of one installation, with their network. This class is its folder, through which the
 * provisioner and the keeper talk. The provisioner says what should run: the lab while the file `wanted` exists, and a
 * host while its `host.json` does. The keeper runs them, and deletes the folder of a host that is no longer wanted.
 */
export class Lab {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  path(name: LabFile): string {
    return join(this.folder, name);
  }

  /** Returns the path of a host's folder, or of a file in it. */
  hostPath(id: string, name: LabHostFile | "" = ""): string {
    return join(this.path("hosts"), id, name);
  }

  hostIds(): Promise<string[]> {
    return namesIn(this.path("hosts"));
  }

  host(id: string): Promise<LabHost | undefined> {
    return readJson(this.hostPath(id, "host.json"));
  }

  /** Resolves to the hosts that are wanted. */
  async hosts(): Promise<LabHost[]> {
    const ids = await this.hostIds();
    const hosts = await Promise.all(ids.map((id) => this.host(id)));
    return hosts.filter((host) => host !== undefined);
  }

  /** Resolves to the cgroups in which a host was last booted. */
  async cgroupsOf(id: string): Promise<string[]> {
    return (await readJson<string[]>(this.hostPath(id, "cgroups.json"))) ?? [];
  }

  network(): Promise<LabNetwork | undefined> {
    return readJson(this.path("network.json"));
  }

  /** Whether a keeper is running. A keeper holds the lock for as long as it lives. */
  async hasKeeper(): Promise<boolean> {
    const lock = await tryLock(this.path("keeper.lock"));
    await lock?.close();
    return lock === undefined;
  }
}
