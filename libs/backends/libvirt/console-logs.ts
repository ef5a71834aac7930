import { posix } from "node:path";
import type { FolderPool } from "./storage.js";

const MAX_BYTES = 16 * 1024;

/**
 * The files into which libvirt writes what domains send to their serial ports. They are read and deleted as the volumes
 * of a pool, because the daemon may be on another machine.
 */
export class ConsoleLogs {
  readonly #pool: FolderPool;

  constructor(pool: FolderPool) {
    this.#pool = pool;
  }

  /** Makes the folder for a domain's log. Resolves to the log's path. */
  async prepare(domain: string): Promise<string> {
    await this.#pool.ensure();
    return posix.join(this.#pool.path, domain);
  }

  async read(domain: string): Promise<string> {
    const files = await this.#filesOf(domain);
    return files.includes(domain) ? this.#pool.readEnd(domain, MAX_BYTES) : "";
  }

  async delete(domain: string): Promise<void> {
    for (const file of await this.#filesOf(domain)) await this.#pool.delete(file);
  }

  /** When a log grows large, libvirt moves its older parts to `NAME.0`, `NAME.1` and so on. */
  async #filesOf(domain: string): Promise<string[]> {
    await this.#pool.refresh();
    const files = await this.#pool.volumes();
    return files.filter((file) => file === domain || file.startsWith(`${domain}.`));
  }
}
