import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { findProgram } from "../../../../libs/base/programs.js";
import { deviceFor, deviceWith } from "../drivers/devices.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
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
import { findNginx, nginxWorkers } from "./nginx.js";
import { OwnUnits } from "./own-units.js";
import { probe } from "./probe.js";
import type { BalancerPrograms } from "./programs.js";

/** Serves ingresses with nginx, and holds their addresses with keepalived. */
export class RealBalancer implements BalancerPrograms {
  readonly probe = probe;
  readonly #units: OwnUnits;
  /** The pids of nginx's workers from before a reload, which may still be finishing their connections. */
  #draining: string[] = [];

  constructor(services: ServiceManager) {
    this.#units = new OwnUnits(services);
  }

  isSetUp(): boolean {
    return existsSync(FOLDER);
  }

  holds({ address }: Balancing): boolean {
    return deviceWith(address) !== undefined;
  }

  async load(ingresses: readonly Balancing[]): Promise<void> {
    if (ingresses.length === 0) {
      for (const unit of [VRRP, NGINX]) await this.#units.remove(unit);
      return rm(FOLDER, { recursive: true, force: true });
    }

    const nginx = findNginx();
    const keepalived = findProgram("keepalived");
    if (!nginx || !keepalived) throw new Error("keepalived, nginx and its stream module are not all installed yet");

    const vrrpConfig = keepalivedConfig(ingresses, ({ address }) => deviceFor(address));
    await mkdir(FOLDER, { recursive: true });
    if (vrrpConfig === undefined) await this.#units.remove(VRRP);
    await this.#units.keep(NGINX, nginxUnit(nginx.program), nginxConfig(ingresses, nginx.streamModule), async () => {
      this.#draining = [...this.#draining, ...(await nginxWorkers(NGINX.pid))];
    });
    if (vrrpConfig !== undefined) await this.#units.keep(VRRP, keepalivedUnit(keepalived), vrrpConfig);
  }

  olderConnections(): () => boolean {
    this.#draining = this.#draining.filter((pid) => existsSync(`/proc/${pid}`));
    const workers = this.#draining;
    return () => workers.some((pid) => existsSync(`/proc/${pid}`));
  }
}
