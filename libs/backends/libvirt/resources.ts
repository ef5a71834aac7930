import type { LibvirtSettings, NetworkDescription, ProviderResource } from "../../api/index.js";
import type { Resources } from "../backend.js";
import { notOurs } from "../backend.js";
import { connect } from "./connect.js";
import { networkXml, readDefinition } from "./definitions.js";
import type { Virsh } from "./virsh.js";

/** One owner's networks and volumes at a libvirt daemon. */
export class LibvirtResources implements Resources {
  readonly #settings: LibvirtSettings;
  readonly #owner: string;

  constructor(settings: LibvirtSettings, owner: string) {
    this.#settings = settings;
    this.#owner = owner;
  }

  async ensure({ id, network, volume }: ProviderResource, _: readonly string[], signal: AbortSignal): Promise<string> {
    const { virsh, pool } = connect(this.#settings, this.#owner, signal);
    if (volume && !(await pool.volumes()).includes(id)) await pool.create(id, volume.size, "qcow2");
    if (network) await this.#ensureNetwork(virsh, id, network);
    return id;
  }

  async list(kind: string, signal: AbortSignal): Promise<string[]> {
    const { virsh, pool } = connect(this.#settings, this.#owner, signal);
    if (kind === "volume") {
      // The pool also holds the instances' root disks and seeds.
      const volumes = await pool.volumes();
      return volumes.filter((name) => name.startsWith("oakum-volume-"));
    }
    const networks = await virsh.owned("network", this.#owner);
    return networks.map(({ name }) => name);
  }

  async delete(kind: string, id: string, signal: AbortSignal): Promise<void> {
    const { virsh, pool } = connect(this.#settings, this.#owner, signal);
    if (kind === "volume") return pool.delete(id);

    const owned = await this.list(kind, signal);
    if (!owned.includes(id)) return;
    if (await virsh.isActive("network", id)) await virsh.run("net-destroy", id);
    await virsh.run("net-undefine", id);
  }

  async #ensureNetwork(virsh: Virsh, id: string, network: NetworkDescription): Promise<void> {
    const exists = await virsh.exists("network", id);
    const existing = exists ? readDefinition(await virsh.run("net-dumpxml", "--inactive", id)) : undefined;
    if (existing && existing.owner !== this.#owner) throw notOurs(`the network ${id}`);

    // A repaired definition takes effect only at the network's next start, because a restart would cut off its guests.
    if (existing?.address !== network.gateway) {
      await virsh.define("net-define", networkXml(id, network, this.#owner, existing?.uuid));
    }
    await virsh.run("net-autostart", id);
    if (!(await virsh.isActive("network", id))) await virsh.run("net-start", id);
  }
}
