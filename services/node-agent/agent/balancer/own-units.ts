import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { readText, replaceFile } from "../../../../libs/base/files.js";
import { run } from "../../../../libs/base/programs.js";
import { pollUntil } from "../../../../libs/base/waiting.js";
import { UNIT_FOLDER } from "../drivers/host/boot-unit.js";
import type { ServiceManager } from "../drivers/host/service-manager.js";

/** A unit's name, and the paths of its program's files. */
export type Part = Readonly<{ unit: string; config: string; pid: string }>;

/** Programs as units of their own, so that they go on, and start at boot, without the agent. */
export class OwnUnits {
  readonly #services: ServiceManager;
  /** What each program has been told to load. After a start of the agent, that is not known. */
  readonly #loaded = new Map<string, string>();

  constructor(services: ServiceManager) {
    this.#services = services;
  }

  /** Cheap when it runs with these already. */
  async keep(part: Part, unitText: string, config: string, beforeReload?: () => Promise<void>): Promise<void> {
    const { unit } = part;
    const unitPath = `${UNIT_FOLDER}/${part.unit}`;
    const isNew = (await readText(unitPath)) !== unitText;
    const isEdited = (await readText(part.config)) !== config;
    if (isEdited) await replaceFile(part.config, config, 0o644);
    if (isNew) await replaceFile(unitPath, unitText, 0o644).then(() => this.#services.reload());
    const isUnchanged = !isNew && !isEdited && this.#loaded.get(unit) === config;
    if (isUnchanged && existsSync(part.pid)) return;

    this.#loaded.delete(unit);
    const [status] = await this.#services.observe([unit]);
    if (!status?.enabled) await this.#services.act("enable", unit);
    if (status?.run === undefined) await this.#services.act("start", unit);
    else {
      // Until it has written its pid, a program may not survive the signal.
      const listens = await pollUntil(async () => existsSync(part.pid), 5_000);
      await beforeReload?.();
      await run(["systemctl", listens ? "reload" : "restart", unit]);
    }
    this.#loaded.set(unit, config);
  }

  async remove({ unit, config }: Part): Promise<void> {
    this.#loaded.delete(unit);
    if (!existsSync(`${UNIT_FOLDER}/${unit}`)) return;
    await run(["systemctl", "disable", "--now", unit]);
    for (const path of [config, `${UNIT_FOLDER}/${unit}`]) await rm(path, { force: true });
    await this.#services.reload();
  }
}
