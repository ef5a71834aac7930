import { readFile, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { withScratch } from "../../base/files.js";
import { KeyedLimiter } from "../../base/waiting.js";
import type { LibvirtVolume } from "./definitions.js";
import { poolXml, readVolume } from "./definitions.js";
import type { Virsh } from "./virsh.js";

const poolLocks = new KeyedLimiter();

/** A storage pool whose volumes are the files of one folder on the daemon's machine. */
export class FolderPool {
  readonly name: string;
  readonly path: string;
  readonly #virsh: Virsh;

  constructor(virsh: Virsh, name: string, parentFolder: string) {
    this.name = name;
    this.path = posix.join(parentFolder, name);
    this.#virsh = virsh;
  }

  /** Makes the pool and its folder, unless they exist. */
  async ensure(): Promise<void> {
    await this.#activate({ create: true });
  }

  /** Makes libvirt read the folder again. It refuses that while the pool is busy, so callers take turns. */
  async refresh(): Promise<void> {
    if (!(await this.#activate({ create: false }))) return;
    await poolLocks.run(this.name, 1, () => this.#virsh.run("pool-refresh", this.name));
  }

  async volumes(): Promise<string[]> {
    const exists = await this.#activate({ create: false });
    return exists ? this.#virsh.names("vol-list", this.name) : [];
  }

  async create(name: string, size: number, format: string): Promise<void> {
    await this.ensure();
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

    // Only a refresh makes libvirt read the new content's format and size.
    await this.refresh();
    const { capacity } = await this.describe(name);
    if (capacity < size) await virsh.run("vol-resize", "--pool", this.name, name, `${size}b`);
  }

  /** Resolves to the text in the last bytes of a volume. */
  async readEnd(name: string, maxBytes: number): Promise<string> {
    const { capacity } = await this.describe(name);
    const offset = Math.max(0, capacity - maxBytes);
    return withScratch(async (folder) => {
      const file = join(folder, "content");
      await this.#virsh.run("vol-download", "--pool", this.name, "--offset", String(offset), name, file);
      return readFile(file, "utf8");
    });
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
        await virsh.define("pool-define", poolXml(name, this.path));
      }
      await virsh.run("pool-autostart", name);
      await virsh.run("pool-start", "--build", name);
      return true;
    });
  }
}
