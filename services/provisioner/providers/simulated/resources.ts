import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { ProviderResource } from "../../../../libs/api/index.js";
import type { Resources } from "../../../../libs/backends/backend.js";
import { namesIn, replaceFile } from "../../../../libs/base/files.js";

/**
 * Returns an address that follows from a uid. It is in the IPv6 range that is reserved for documentation, so it is
 * never a real host's.
 */
export function addressFor(uid: string): string {
  const groups = uid.replaceAll("-", "").slice(0, 16).match(/.{4}/g) ?? [];
  return `2001:db8::${groups.join(":")}`;
}

/** Keeps each resource as a file in its owner's folder. */
export class SimulatedResources implements Resources {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  async ensure(resource: ProviderResource): Promise<string> {
    const { kind, id, balancer } = resource;
    await mkdir(join(this.#folder, kind), { recursive: true, mode: 0o700 });
    await replaceFile(join(this.#folder, kind, id), JSON.stringify(resource));
    if (balancer === undefined) return id;
    return balancer.address || addressFor(id.slice(-16));
  }

  async list(kind: string): Promise<string[]> {
    // A name that begins with a dot is a draft of `replaceFile`.
    const names = await namesIn(join(this.#folder, kind));
    return names.filter((name) => !name.startsWith("."));
  }

  delete(kind: string, id: string): Promise<void> {
    return rm(join(this.#folder, kind, id), { force: true });
  }
}
