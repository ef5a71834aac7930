import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { dirname } from "node:path";
import type { ApiAddress } from "../../../../libs/api/index.js";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { findProgram } from "../../../../libs/base/programs.js";
import { deviceFor, deviceWith } from "../drivers/devices.js";
import { WaitError } from "../drivers/driver.js";
import { ownInterfaces } from "../drivers/facts.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";
import type { AddressKeeper } from "./address-keeper.js";
import {
  API_FOLDER,
  API_VRRP,
  apiKeepalivedConfig,
  apiKeepalivedUnit,
  CHECK_PATH,
  checkScript,
} from "./api-address-configs.js";
import { OwnUnits } from "./own-units.js";

/**
 * Runs a keepalived apart from that of the ingresses, so that nothing that happens to an ingress moves the API's
 * address.
 */
export class RealAddressKeeper implements AddressKeeper {
  readonly #units: OwnUnits;

  constructor(services: ServiceManager) {
    this.#units = new OwnUnits(services);
  }

  addresses(): string[] {
    return ownInterfaces().map(({ address }) => address);
  }

  async load(wanted: ApiAddress): Promise<void> {
    const keepalived = findProgram("keepalived");
    const curl = findProgram("curl");
    if (!keepalived || !curl) throw new WaitError("keepalived and curl are not both installed yet");
    const device = deviceWith(wanted.ownAddress);
    if (device === undefined) throw new Error(`no interface that is up has its address ${wanted.ownAddress}`);
    const config = apiKeepalivedConfig(wanted, device, deviceFor(wanted.address));
    if (!wanted.active) return this.remove();

    const script = checkScript(wanted, curl);
    for (const folder of [API_FOLDER, dirname(CHECK_PATH)]) await mkdir(folder, { recursive: true, mode: 0o755 });
    if ((await readText(CHECK_PATH)) !== script) await replaceFile(CHECK_PATH, script, 0o755);
    await this.#units.keep(API_VRRP, apiKeepalivedUnit(keepalived), config);
  }

  async remove(): Promise<void> {
    if (!existsSync(API_FOLDER)) return;
    await this.#units.remove(API_VRRP);
    await rm(CHECK_PATH, { force: true });
    await rm(API_FOLDER, { recursive: true, force: true });
  }
}
