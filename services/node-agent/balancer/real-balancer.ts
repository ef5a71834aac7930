import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { readText, replaceFile } from "../../../libs/base/files.js";
import { isInNetwork } from "../../../libs/base/networks.js";
import { findProgram, run } from "../../../libs/base/programs.js";
import { UNIT_FOLDER } from "../drivers/services/boot-unit.js";
import type { ServiceManager } from "../drivers/services/services.js";
import type { BalancerPrograms } from "./balancer.js";
import {
  type Balancing,
  FOLDER,
  keepalivedConfig,
  keepalivedUnit,
  NGINX,
  nginxConfig,
  nginxUnit,
  VRRP,
} from "./configs.js";
import { probe } from "./probe.js";

type Part = typeof NGINX | typeof VRRP;

const STREAM_MODULES = ["/usr/lib/nginx/modules/ngx_stream_module.so", "/usr/lib64/nginx/modules/ngx_stream_module.so"];

const devices = (): { name: string; address: string; cidr: string }[] =>
  Object.entries(networkInterfaces()).flatMap(([name, all = []]) =>
    all.map(({ address, cidr }) => ({ name, address, cidr: cidr ?? "" })),
  );

function deviceFor({ address }: Balancing): string {
  const device = devices().find((each) => each.address !== address && isInNetwork(each.cidr, address));
  if (device === undefined)
    throw new Error(`no interface is in the network of ${address}; give the ingress an address of the hosts' own`);
  return device.name;
}

async function nginxWorkers(): Promise<string[]> {
  const master = (await readText(NGINX.pid))?.trim();
  return (await readText(`/proc/${master}/task/${master}/children`))?.split(" ").filter(Boolean) ?? childrenOf(master);
}

/** For kernels that list no children. */
async function childrenOf(pid: string | undefined): Promise<string[]> {
  if (!pid) return [];
  return (await run(["pgrep", "--parent", pid]).catch(() => "")).split("\n").filter(Boolean);
}

/** nginx and keepalived as units of their own, so that they go on, and start at boot, without the agent. */
export class RealBalancer implements BalancerPrograms {
  readonly probe = probe;
  readonly #services: ServiceManager;
  /** What each program has been told to load. After a start of the agent, that is not known. */
  readonly #loaded = new Map<string, string | undefined>();
  #draining: string[] = [];

  constructor(services: ServiceManager) {
    this.#services = services;
  }

  isSetUp(): boolean {
    return existsSync(FOLDER);
  }

  holds({ address }: Balancing): boolean {
    return devices().some((device) => device.address === address);
  }

  async load(ingresses: readonly Balancing[]): Promise<void> {
    if (ingresses.length === 0) {
      for (const part of [VRRP, NGINX]) await this.#remove(part);
      return rm(FOLDER, { recursive: true, force: true });
    }
    const [nginx, keepalived, module] = [
      findProgram("nginx"),
      findProgram("keepalived"),
      STREAM_MODULES.find(existsSync),
    ];
    if (!nginx || !keepalived || !module)
      throw new Error("keepalived, nginx and its stream module are not all installed yet");
    const addresses = keepalivedConfig(ingresses, deviceFor);
    await mkdir(FOLDER, { recursive: true });
    if (addresses === undefined) await this.#remove(VRRP);
    await this.#keep(NGINX, nginxUnit(nginx), nginxConfig(ingresses, module));
    if (addresses !== undefined) await this.#keep(VRRP, keepalivedUnit(keepalived), addresses);
  }

  olderConnections(): () => boolean {
    this.#draining = this.#draining.filter((pid) => existsSync(`/proc/${pid}`));
    const workers = this.#draining;
    return () => workers.some((pid) => existsSync(`/proc/${pid}`));
  }

  async #keep(part: Part, unitText: string, config: string): Promise<void> {
    const [{ unit }, unitPath] = [part, `${UNIT_FOLDER}/${part.unit}`];
    const isNew = (await readText(unitPath)) !== unitText;
    const isEdited = (await readText(part.config)) !== config;
    if (isEdited) await replaceFile(part.config, config, 0o644);
    if (isNew) await replaceFile(unitPath, unitText, 0o644).then(() => this.#services.reload());
    const isUnchanged = !isNew && !isEdited && this.#loaded.get(unit) === config;
    if (isUnchanged && existsSync(part === NGINX ? NGINX.pid : "/run/oakum-keepalived.pid")) return;

    this.#loaded.delete(unit);
    const [status] = await this.#services.observe([unit]);
    if (!status?.enabled) await this.#services.act("enable", unit);
    if (status?.run === undefined) await this.#services.act("start", unit);
    else {
      // nginx lets its old workers finish their connections.
      if (part === NGINX) this.#draining = [...this.#draining, ...(await nginxWorkers())];
      await run(["systemctl", "reload", unit]);
    }
    this.#loaded.set(unit, config);
  }

  async #remove({ unit, config }: Part): Promise<void> {
    this.#loaded.delete(unit);
    if (!existsSync(`${UNIT_FOLDER}/${unit}`)) return;
    await run(["systemctl", "disable", "--now", unit]);
    for (const path of [config, `${UNIT_FOLDER}/${unit}`]) await rm(path, { force: true });
    await this.#services.reload();
  }
}
