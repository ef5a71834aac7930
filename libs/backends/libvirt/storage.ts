import { stat } from "node:fs/promises";
import { posix } from "node:path";
import { sha256 } from "../../base/digest.js";
import { KeyedLimiter } from "../../base/waiting.js";
import type { LibvirtVolume } from "./definitions.js";
import { poolXml, readVolume } from "./definitions.js";
import type { Virsh } from "./virsh.js";

const poolLocks = new KeyedLimiter();

/**
 * The storage pool of one owner. A volume cannot carry a tag, so each owner has its own pool, named by a digest of the
 * owner.
 */
export class OwnerPool {
  readonly name: string;
  readonly #virsh: Virsh;
  readonly #folder: string;

  constructor(virsh: Virsh, owner: string, folder: string) {
    this.name = `oakum-${sha256(owner).slice(0, 32)}`;
    this.#virsh = virsh;
    this.#folder = folder;
  }

  async volumes(): Promise<string[]> {
    const exists = await this.#activate({ create: false });
    return exists ? this.#virsh.names("vol-list", this.name) : [];
  }

  async create(name: string, size: number, format: string): Promise<void> {
    await this.#activate({ create: true });
    await this.#virsh.run("vol-create-as", this.name, name, `${size}b`, "--format", format);
  }

  /**
   * Copies a file into a new volume, and grows that to `size` if it is smaller. The copy goes through the daemon, which
   * may be on another machine.
   */
  async upload(name: string, path: string, size = 0): Promise<void> {
    const virsh = this.#virsh;
    await this.delete(name);
    const file = await stat(path);
    await this.create(name, file.size, "raw");
    await virsh.run("vol-upload", "--pool", this.name, name, path);

    // Only a refresh makes libvirt read the new content's format and size. It refuses one while the pool is busy.
    await poolLocks.run(this.name, 1, () => virsh.run("pool-refresh", this.name));
    const { capacity } = await this.describe(name);
    if (capacity < size) await virsh.run("vol-resize", "--pool", this.name, name, `${size}b`);
  }

  async describe(name: string, pool = this.name): Promise<LibvirtVolume> {
    return readVolume(await this.#virsh.run("vol-dumpxml", "--pool", pool, name));
  }

  async delete(name: string): Promise<void> {
    if ((await this.volumes()).includes(name)) await this.#virsh.run("vol-delete", "--pool", this.name, name);
  }

  /** Starts the pool if it is stopped, and defines it first if `create` is set. Resolves to whether it exists. */
  #activate({ create }: Readonly<{ create: boolean }>): Promise<boolean> {
    const virsh = this.#virsh;
    const { name } = this;
    return poolLocks.run(name, 1, async () => {
      if (await virsh.isActive("pool", name)) return true;
      if (!(await virsh.exists("pool", name))) {
        if (!create) return false;
        await virsh.define("pool-define", poolXml(name, posix.join(this.#folder, name)));
      }
      await virsh.run("pool-autostart", name);
      await virsh.run("pool-start", "--build", name);
      return true;
    });
  }
}
