import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { run } from "../../../../libs/base/programs.js";
import { pollUntil } from "../../../../libs/base/waiting.js";
import { UNIT_FOLDER } from "../drivers/host/boot-unit.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";

/** A unit's name, and the paths of its program's configuration and pid file. */
export type OwnUnit = Readonly<{ unit: string; config: string; pid: string }>;

const PID_FILE_TIMEOUT_MS = 5_000;

/** Runs programs as systemd units of their own, so that they keep running and start at boot without the agent. */
export class OwnUnits {
  readonly #services: ServiceManager;
  /** The configuration that each unit was last told to load. After the agent's start, that is unknown. */
  readonly #loaded = new Map<string, string>();

  constructor(services: ServiceManager) {
    this.#services = services;
  }

  /** Makes the program run with this unit file and configuration. It is cheap if the program already does. */
  async keep(files: OwnUnit, unitText: string, config: string, beforeReload?: () => Promise<void>): Promise<void> {
    const { unit } = files;
    const unitPath = `${UNIT_FOLDER}/${unit}`;
    const unitDiffers = (await readText(unitPath)) !== unitText;
    const configDiffers = (await readText(files.config)) !== config;
    if (configDiffers) await replaceFile(files.config, config, 0o644);
    if (unitDiffers) {
      await replaceFile(unitPath, unitText, 0o644);
      await this.#services.reload();
    }
    const isUnchanged = !unitDiffers && !configDiffers && this.#loaded.get(unit) === config;
    if (isUnchanged && existsSync(files.pid)) return;

    this.#loaded.delete(unit);
    const [status] = await this.#services.observe([unit]);
    if (!status?.enabled) await this.#services.act("enable", unit);
    if (status?.run === undefined) {
      await this.#services.act("start", unit);
    } else {
      // Until a program has written its pid file, it may not survive the signal to reload.
      const hasPidFile = await pollUntil(async () => existsSync(files.pid), PID_FILE_TIMEOUT_MS);
      await beforeReload?.();
      await run(["systemctl", hasPidFile ? "reload" : "restart", unit]);
    }
    this.#loaded.set(unit, config);
  }

  async remove({ unit, config }: OwnUnit): Promise<void> {
    this.#loaded.delete(unit);
    if (!existsSync(`${UNIT_FOLDER}/${unit}`)) return;
    await run(["systemctl", "disable", "--now", unit]);
    for (const path of [config, `${UNIT_FOLDER}/${unit}`]) await rm(path, { force: true });
    await this.#services.reload();
  }
}
