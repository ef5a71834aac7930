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
import { networkConfigFor } from "../boot.js";
import { connect } from "./connect.js";
import type { DomainDisk } from "./definitions.js";
import { domainXml, readDefinition } from "./definitions.js";
import { LibvirtResources } from "./resources.js";
import type { OwnerPool } from "./storage.js";
import { Virsh } from "./virsh.js";

const DEFAULT_ROOT_DISK = 10 * 1024 ** 3;

/** Makes the image from which cloud-init reads an instance's settings, and uploads it as the volume `ID-seed`. */
function uploadSeed(
  pool: OwnerPool,
  id: string,
  spec: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): Promise<void> {
  const files: Record<string, string> = {
    "user-data": spec.boot?.userData ?? "",
    "meta-data": JSON.stringify({ "instance-id": id, "local-hostname": spec.name }),
  };
  if (interfaces.length > 0) files["network-config"] = networkConfigFor(interfaces);

  return withScratch(async (cwd) => {
    for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
    const options = ["-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", "seed.iso"];
    await run(["genisoimage", ...options, ...Object.keys(files)], { cwd });
    await pool.upload(`${id}-seed`, join(cwd, "seed.iso"));
  });
}

/** Makes an instance's root disk and its seed. Resolves to all of its disks: the root, its volumes, and the seed. */
async function makeDisks(
  pool: OwnerPool,
  id: string,
  spec: InstanceSpec,
  interfaces: readonly NetworkInterface[],
): Promise<DomainDisk[]> {
  const image = spec.images[0]?.source ?? "";
  await access(image).catch(() => {
    throw new ProviderError("CreateError", `the image ${image} cannot be read; put a cloud image there`);
  });
  await pool.upload(`${id}-root`, image, spec.constraints?.rootDisk || DEFAULT_ROOT_DISK);
  await uploadSeed(pool, id, spec, interfaces);

  const disks: DomainDisk[] = [{ ...(await pool.describe(`${id}-root`)), serial: "root" }];
  for (const volume of spec.volumes) {
    const described = await pool.describe(volume.id, volume.existing ? volume.pool : pool.name);
    disks.push({ ...described, serial: volume.name });
  }
  disks.push({ ...(await pool.describe(`${id}-seed`)), serial: "cidata", readOnly: true });
  return disks;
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
    const { virsh, pool } = connect(this.#settings, this.#owner, signal);
    const id = instanceIdFor("oakum", spec.machineUid);
    // The domain is defined last, so one that exists has complete disks.
    if (!(await virsh.exists("domain", id))) {
      const disks = await makeDisks(pool, id, spec, interfaces);
      const xml = domainXml(id, spec, { owner: this.#owner, settings: this.#settings, disks, interfaces });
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
    const { virsh, pool } = connect(this.#settings, this.#owner, signal);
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
  }
}
