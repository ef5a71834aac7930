import { access, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  type DescribeResponse,
  Instance,
  type InstanceSpec,
  type LibvirtSettings,
  type NetworkInterface,
  type ProviderResource,
} from "../../api/index.js";
import { withScratch } from "../../base/files.js";
import { findProgram, run } from "../../base/programs.js";
import { type Backend, instanceIdFor, notOurs, ProviderError, type Resources } from "../backend.js";
import { networkConfigFor } from "../boot.js";
import { type Disk, domainXml, networkXml, readDefinition } from "./definitions.js";
import { OwnPool } from "./storage.js";
import { Virsh } from "./virsh.js";

const DEFAULT_ROOT_DISK = 10 * 1024 ** 3;

/** Virtual machines that boot a copy of a cloud image, with a seed for cloud-init as a second disk. */
export class LibvirtBackend implements Backend {
  readonly resources: Resources = {
    ensure: (resource, _, signal) => this.#ensure(resource, signal),
    list: async (kind, signal) => {
      const { virsh, pool } = this.#connect(signal);
      if (kind === "volume") return (await pool.volumes()).filter((name) => name.startsWith("oakum-volume-"));
      return (await this.#owned(virsh, "net-")).map(({ name }) => name);
    },
    delete: async (kind, id, signal) => {
      const { virsh, pool } = this.#connect(signal);
      if (kind === "volume") return pool.delete(id);
      if (!(await this.resources.list(kind, signal)).includes(id)) return;
      if ((await virsh.names("net-list", "--name")).includes(id)) await virsh.run("net-destroy", id);
      await virsh.run("net-undefine", id);
    },
  };
  readonly #settings: LibvirtSettings;
  readonly #owner: string;

  constructor(settings: LibvirtSettings, owner: string) {
    this.#settings = settings;
    this.#owner = owner;
  }

  async describe(signal: AbortSignal): Promise<DescribeResponse> {
    await this.#connect(signal).virsh.run("list", "--name");
    if (!findProgram("genisoimage"))
      throw new Error("genisoimage is not installed, and cloud-init's seed is made with it");
    return { zones: [], resourceKinds: ["network", "volume"] };
  }

  async start(
    spec: InstanceSpec,
    signal: AbortSignal,
    interfaces: readonly NetworkInterface[] = [],
  ): Promise<Instance> {
    const { virsh, pool } = this.#connect(signal);
    const id = instanceIdFor("oakum", spec.machineUid);
    // The domain is defined last, so one that exists has whole disks.
    if (!(await virsh.names("list", "--all", "--name")).includes(id)) {
      const disks = await this.#makeDisks(id, spec, interfaces, pool);
      await virsh.define(
        "define",
        domainXml(id, spec, { owner: this.#owner, settings: this.#settings, disks, interfaces }),
      );
    }
    const { owner, zone } = readDefinition(await virsh.run("dumpxml", id));
    if (owner !== this.#owner) throw notOurs(`the domain ${id}`);
    await virsh.run("autostart", id);
    if (!(await virsh.names("list", "--name")).includes(id)) await virsh.run("start", id);
    return Instance.fromPartial({ id, zone, machineUid: spec.machineUid, displayName: spec.name });
  }

  async list(signal: AbortSignal): Promise<Instance[]> {
    const domains = await this.#owned(this.#connect(signal).virsh, "");
    return domains.flatMap(({ name: id, machine: machineUid = "", zone }) =>
      id === instanceIdFor("oakum", machineUid) ? Instance.fromPartial({ id, machineUid, zone }) : [],
    );
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const { virsh, pool } = this.#connect(signal);
    const id = instanceIdFor("oakum", machineUid);
    if ((await virsh.names("list", "--all", "--name")).includes(id)) {
      if (readDefinition(await virsh.run("dumpxml", id)).owner !== this.#owner) return;
      if ((await virsh.names("list", "--name")).includes(id)) await virsh.run("destroy", id);
      await virsh.run("undefine", id, "--nvram", "--managed-save", "--snapshots-metadata");
    }
    for (const name of [`${id}-root`, `${id}-seed`]) await pool.delete(name);
  }

  #connect(signal: AbortSignal): Readonly<{ virsh: Virsh; pool: OwnPool }> {
    const virsh = new Virsh(this.#settings.uri, signal);
    return { virsh, pool: new OwnPool(virsh, this.#owner, this.#settings.folder) };
  }

  async #owned(virsh: Virsh, family: "" | "net-"): Promise<(ReturnType<typeof readDefinition> & { name: string })[]> {
    const owned = [];
    for (const name of await virsh.names(`${family}list`, "--all", "--name")) {
      const definition = name.startsWith("oakum-") ? readDefinition(await virsh.run(`${family}dumpxml`, name)) : {};
      if (definition.owner === this.#owner) owned.push({ name, ...definition });
    }
    return owned;
  }

  async #makeDisks(
    id: string,
    spec: InstanceSpec,
    interfaces: readonly NetworkInterface[],
    pool: OwnPool,
  ): Promise<Disk[]> {
    const image = spec.images[0]?.source ?? "";
    await access(image).catch(() => {
      throw new ProviderError("CreateError", `the image ${image} cannot be read; put a cloud image there`);
    });
    await pool.upload(`${id}-root`, image, spec.constraints?.rootDisk || DEFAULT_ROOT_DISK);
    await withScratch(async (cwd) => {
      const files = {
        "user-data": spec.boot?.userData ?? "",
        "meta-data": JSON.stringify({ "instance-id": id, "local-hostname": spec.name }),
        ...(interfaces.length > 0 && { "network-config": networkConfigFor(interfaces) }),
      };
      for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
      await run(
        ["genisoimage", "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", "seed.iso", ...Object.keys(files)],
        { cwd },
      );
      await pool.upload(`${id}-seed`, join(cwd, "seed.iso"));
    });
    const disks: Disk[] = [{ ...(await pool.describe(`${id}-root`)), serial: "root" }];
    for (const { id: volume, name: serial, existing, pool: other } of spec.volumes)
      disks.push({ ...(await pool.describe(volume, existing ? other : pool.name)), serial });
    return [...disks, { ...(await pool.describe(`${id}-seed`)), serial: "cidata", readOnly: true }];
  }

  async #ensure({ id, network, volume }: ProviderResource, signal: AbortSignal): Promise<string> {
    const { virsh, pool } = this.#connect(signal);
    if (volume && !(await pool.volumes()).includes(id)) await pool.create(id, volume.size, "qcow2");
    if (network === undefined) return id;
    const exists = (await virsh.names("net-list", "--all", "--name")).includes(id);
    const have = exists ? readDefinition(await virsh.run("net-dumpxml", "--inactive", id)) : undefined;
    if (have && have.owner !== this.#owner) throw notOurs(`the network ${id}`);
    // A repaired definition takes effect at the network's next start: a restart would cut off its guests.
    if (have?.address !== network.gateway)
      await virsh.define("net-define", networkXml(id, network, this.#owner, have?.uuid));
    await virsh.run("net-autostart", id);
    if (!(await virsh.names("net-list", "--name")).includes(id)) await virsh.run("net-start", id);
    return id;
  }
}
