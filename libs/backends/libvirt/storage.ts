import { stat } from "node:fs/promises";
import { posix } from "node:path";
import { sha256 } from "../../base/digest.js";
import { KeyedLimiter } from "../../base/waiting.js";
import { poolXml, readVolume } from "./definitions.js";
import type { Virsh } from "./virsh.js";

const turns = new KeyedLimiter();

/** A volume can hold no tag, so each owner has a pool of its own, named by a digest of the whole owner. */
export class OwnPool {
  readonly name: string;
  readonly #virsh: Virsh;
  readonly #folder: string;

  constructor(virsh: Virsh, owner: string, folder: string) {
    this.name = `oakum-${sha256(owner).slice(0, 32)}`;
    this.#virsh = virsh;
    this.#folder = folder;
  }

  async volumes(): Promise<string[]> {
    return (await this.#open(false)) ? this.#virsh.names("vol-list", this.name) : [];
  }

  async create(name: string, size: number, format: string): Promise<void> {
    await this.#open(true);
    await this.#virsh.run("vol-create-as", this.name, name, `${size}b`, "--format", format);
  }

  /** Through the daemon, which may be on another machine. It is grown to `size` if it is smaller. */
  async upload(name: string, path: string, size = 0): Promise<void> {
    const virsh = this.#virsh;
    await this.delete(name);
    await this.create(name, (await stat(path)).size, "raw");
    await virsh.run("vol-upload", "--pool", this.name, name, path);
    // Only a refresh has libvirt read the new content's format and size, and it is refused during others' work.
    await turns.run(this.name, 1, () => virsh.run("pool-refresh", this.name));
    if ((await this.describe(name)).capacity < size)
      await virsh.run("vol-resize", "--pool", this.name, name, `${size}b`);
  }

  async describe(name: string, pool = this.name): Promise<ReturnType<typeof readVolume>> {
    return readVolume(await this.#virsh.run("vol-dumpxml", "--pool", pool, name));
  }

  async delete(name: string): Promise<void> {
    if ((await this.volumes()).includes(name)) await this.#virsh.run("vol-delete", "--pool", this.name, name);
  }

  /** Resolves to whether it exists. */
  #open(create: boolean): Promise<boolean> {
    const virsh = this.#virsh;
    const { name } = this;
    return turns.run(name, 1, async () => {
      if ((await virsh.names("pool-list", "--name")).includes(name)) return true;
      if (!(await virsh.names("pool-list", "--all", "--name")).includes(name)) {
        if (!create) return false;
        await virsh.define("pool-define", poolXml(name, posix.join(this.#folder, name)));
      }
      await virsh.run("pool-autostart", name);
      await virsh.run("pool-start", "--build", name);
      return true;
    });
  }
}
