import { access, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  type DescribeResponse,
  Instance,
  type InstanceSpec,
  type LibvirtSettings,
  type NetworkInterface,
} from "../../api/index.js";
import { withScratch } from "../../base/files.js";
import { findProgram, run } from "../../base/programs.js";
import { type Backend, instanceIdFor, notOurs, ProviderError } from "../backend.js";
import { type InstanceLink, linksOf, networkConfigFor } from "../network-config.js";
import { connect } from "./connect.js";
import type { DomainDisk } from "./definitions.js";
import { domainXml, readDefinition } from "./definitions.js";
import { LibvirtResources } from "./resources.js";
import type { FolderPool } from "./storage.js";
import { Virsh } from "./virsh.js";

const DEFAULT_ROOT_DISK = 10 * 1024 ** 3;

/** Makes the image from which cloud-init reads an instance's settings, and uploads it as the volume `ID-seed`. */
function uploadSeed(pool: FolderPool, id: string, spec: InstanceSpec, links: readonly InstanceLink[]): Promise<void> {
  const files: Record<string, string> = {
    "user-data": spec.boot?.userData ?? "",
    "meta-data": JSON.stringify({ "instance-id": id, "local-hostname": spec.name }),
  };
  if (links.length > 0) files["network-config"] = networkConfigFor(links, "virtual-machine");

  return withScratch(async (cwd) => {
    for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
    const options = ["-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", "seed.iso"];
    await run(["genisoimage", ...options, ...Object.keys(files)], { cwd });
    await pool.upload(`${id}-seed`, join(cwd, "seed.iso"));
  });
}

/** Makes an instance's root disk and its seed. Resolves to all of its disks: the root, its volumes, and the seed. */
async function makeDisks(
  pool: FolderPool,
  id: string,
  spec: InstanceSpec,
  links: readonly InstanceLink[],
): Promise<DomainDisk[]> {
  const image = spec.images[0]?.source ?? "";
  await access(image).catch(() => {
    throw new ProviderError("CreateError", `the image ${image} cannot be read; put a cloud image there`);
  });
  await pool.upload(`${id}-root`, image, spec.constraints?.rootDisk || DEFAULT_ROOT_DISK);
  await uploadSeed(pool, id, spec, links);

  const disks: DomainDisk[] = [{ ...(await pool.describe(`${id}-root`)), serial: "root" }];
  for (const volume of spec.volumes) {
    const described = await pool.describe(volume.id, volume.existing ? volume.pool : pool.name);
    disks.push({ ...described, serial: volume.name });
  }
  disks.push({ ...(await pool.describe(`${id}-seed`)), serial: "cidata", readOnly: true });
  return disks;
}

/** Debian ships libvirt's default network stopped. It is the user's, so oakum does not start it. */
async function requireNetwork(virsh: Virsh, name: string): Promise<void> {
  if (await virsh.isActive("network", name)) return;
  const problem = (await virsh.exists("network", name))
    ? `is stopped; run \`virsh net-autostart ${name}\` and \`virsh net-start ${name}\``
    : "does not exist; name another in the Provider's libvirt.network";
  throw new ProviderError("CreateError", `libvirt's network ${name} ${problem}`);
}

/** Virtual machines that boot a copy of a cloud image, with a seed for cloud-init as their last disk. */
export class LibvirtBackend implements Backend {
  readonly resources: LibvirtResources;
  readonly #settings: LibvirtSettings;
  readonly #owner: string;

  constructor(settings: LibvirtSettings, owner: string) {
    this.#settings = settings;
    this.#owner = owner;
    this.resources = new LibvirtResources(settings, owner);
  }

  async describe(signal: AbortSignal): Promise<DescribeResponse> {
    // Any command shows whether the daemon answers.
    await new Virsh(this.#settings.uri, signal).run("list", "--name");
    if (!findProgram("genisoimage")) {
      throw new Error("genisoimage is not installed, and cloud-init's seed is made with it");
    }
    return { zones: [], resourceKinds: ["network", "volume"] };
  }

  async start(
    spec: InstanceSpec,
    signal: AbortSignal,
    interfaces: readonly NetworkInterface[] = [],
  ): Promise<Instance> {
    const { virsh, pool, consoles } = connect(this.#settings, this.#owner, signal);
    const id = instanceIdFor("oakum", spec.machineUid);
    // The domain is defined last, so one that exists has complete disks.
    if (!(await virsh.exists("domain", id))) {
      const links = linksOf(spec, interfaces);
      if (links.length === 0) await requireNetwork(virsh, this.#settings.network);
      const disks = await makeDisks(pool, id, spec, links);
      const consoleLog = await consoles.prepare(id);
      const xml = domainXml(id, spec, { owner: this.#owner, settings: this.#settings, disks, links, consoleLog });
      await virsh.define("define", xml);
    }

    const { owner, zone } = readDefinition(await virsh.run("dumpxml", id));
    if (owner !== this.#owner) throw notOurs(`the domain ${id}`);
    await virsh.run("autostart", id);
    if (!(await virsh.isActive("domain", id))) await virsh.run("start", id);
    return Instance.fromPartial({ id, zone, machineUid: spec.machineUid, displayName: spec.name });
  }

  async list(signal: AbortSignal): Promise<Instance[]> {
    const domains = await new Virsh(this.#settings.uri, signal).owned("domain", this.#owner);
    return domains
      .filter(({ name, machine = "" }) => name === instanceIdFor("oakum", machine))
      .map(({ name, machine, zone }) => Instance.fromPartial({ id: name, machineUid: machine, zone }));
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const { virsh, pool, consoles } = connect(this.#settings, this.#owner, signal);
    const id = instanceIdFor("oakum", machineUid);
    if (await virsh.exists("domain", id)) {
      const { owner } = readDefinition(await virsh.run("dumpxml", id));
      if (owner !== this.#owner) return;
      if (await virsh.isActive("domain", id)) await virsh.run("destroy", id);
      await virsh.run("undefine", id, "--nvram", "--managed-save", "--snapshots-metadata");
    }
    // A start that failed may have left these disks without a domain.
    await pool.delete(`${id}-root`);
    await pool.delete(`${id}-seed`);
    await consoles.delete(id);
  }

  readConsole(machineUid: string, signal: AbortSignal): Promise<string> {
    const { consoles } = connect(this.#settings, this.#owner, signal);
    return consoles.read(instanceIdFor("oakum", machineUid));
  }
}
