// The service that every host runs, as it really is. Agents see it through their drivers, and the invariants directly.
import type { HostSystem } from "../../../services/node-agent/agent/system/host-system.js";
import type { World } from "./world.js";

export const CONFIG_PATH = "/etc/web.conf";
export const MISSPELT_PACKAGE = "hotp";
export const FLAWS = ["does not start", "crashes soon", "answers errors"] as const;

/**
 * One edition of the service's config. A flaw may show only on every other host, as one in a path or an address can.
 */
export type Config = Readonly<{ content: string; flaw?: (typeof FLAWS)[number]; onlyOnSome?: boolean }>;

/** This is well within the time for which a change must prove itself. */
const CRASHES_AFTER_MS = 4_000;

export class WebService {
  /** The config that it last started with, if that fails on this host. */
  brokenBy: Config | undefined;
  /** Since when it has run with configs that work and with all its packages. */
  soundSinceMs: number | undefined;
  hasServed = false;
  #crashesAtMs = Number.POSITIVE_INFINITY;
  readonly #world: World;
  readonly #showsAllFlaws: boolean;

  /** Unless `showsAllFlaws` is set, the host is spared the flaws that show only on some. */
  constructor(world: World, showsAllFlaws: boolean) {
    this.#world = world;
    this.#showsAllFlaws = showsAllFlaws;
  }

  get #hasCrashed(): boolean {
    return this.#world.scheduler.nowMs >= this.#crashesAtMs;
  }

  /** Makes the system's packages, services and probes behave as this service does. */
  runOn(system: HostSystem): void {
    const { act, observe } = system.services;
    const { commit } = system.packages;
    system.packages.commit = async (transaction, ...rest) => {
      if (!transaction.install.some(({ name }) => name === MISSPELT_PACKAGE)) return commit(transaction, ...rest);
      this.soundSinceMs = undefined;
      throw new Error(`no repository has the package ${MISSPELT_PACKAGE}`);
    };
    system.services.act = async (action, unit) => {
      await act(action, unit);
      if (unit !== "web" || (action !== "start" && action !== "restart")) return;
      this.#start(await this.#readConfig(system));
      if (this.#hasCrashed) throw new Error("web has failed to start");
    };
    system.services.observe = async (units) =>
      (await observe(units)).map((status, index) =>
        units[index] === "web" && this.#hasCrashed ? { ...status, run: undefined } : status,
      );
    system.probes = {
      run: async () => {
        if (!this.hasServed && this.brokenBy === undefined) throw new Error("nothing listens");
        if (this.#hasCrashed || this.brokenBy?.flaw === "answers errors") throw new Error("it answers with no page");
      },
    };
  }

  /** A simulated system keeps only the digests of files, so each config that was ever declared is compared with it. */
  async #readConfig({ files }: HostSystem): Promise<Config | undefined> {
    for (const config of this.#world.configs.values()) {
      const found = await files.observe(CONFIG_PATH, { content: config.content, mode: "", owner: "", group: "" });
      if (found.type === "file" && found.differs.length === 0) return config;
    }
    return undefined;
  }

  #start(config: Config | undefined): void {
    const { nowMs } = this.#world.scheduler;
    const flaw = config?.onlyOnSome && !this.#showsAllFlaws ? undefined : config?.flaw;
    const lifeMs = { "does not start": 0, "crashes soon": CRASHES_AFTER_MS }[flaw] ?? Number.POSITIVE_INFINITY;
    this.#crashesAtMs = nowMs + lifeMs;
    this.brokenBy = flaw && config;
    this.hasServed ||= flaw === undefined;
    this.soundSinceMs = flaw ? undefined : (this.soundSinceMs ?? nowMs);
    if (flaw) this.#world.safety.broken(config);
  }
}
