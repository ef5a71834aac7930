// Each version of a module is initialised once on each provisioner, and all of its runs share the result.
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { digestOf } from "../../../../libs/base/digest.js";
import { withLock } from "../../../../libs/base/file-lock.js";
import { readJson, readText, replaceFile } from "../../../../libs/base/files.js";
import { LOCK_FILE, type ModuleFiles, withLockFile, writeModule } from "./module-files.js";
import type { ModuleInterface } from "./module-interface.js";
import { openTofuFolder, requireVersion, runQuery, type Tofu, withEnvironment } from "./tofu.js";

/** What `tofu init` and `tofu show` have found. `lock` is the lock file, with any entries that tofu has added. */
type Findings = Readonly<{ lock: string; declared: ModuleInterface }>;

/** A module that is ready to run. Its `tofu` finds the module's providers and child modules. */
export type InitialisedModule = Findings & Readonly<{ folder: string; files: ModuleFiles; tofu: Tofu }>;

const FINDINGS_FILE = "findings.json";

export class ModuleCache {
  readonly #root: string;
  readonly #providerMirror: string;

  constructor(dataDir: string, providerMirror: string) {
    this.#root = join(openTofuFolder(dataDir), "cache");
    this.#providerMirror = providerMirror;
  }

  /**
   * Initialises a module unless that has been done. `pinnedLock` is the lock file of an earlier initialisation, perhaps
   * on another provisioner, whose versions are then used.
   */
  async initialise(
    tofu: Tofu,
    files: ModuleFiles,
    signal: AbortSignal,
    pinnedLock?: string,
  ): Promise<InitialisedModule> {
    const folder = join(
      this.#root,
      "modules",
      digestOf([await requireVersion(tofu, signal), this.#providerMirror, files]),
    );
    const moduleTofu = withEnvironment(tofu, { TF_DATA_DIR: join(folder, "data") });
    const cached = await readJson<Findings>(join(folder, FINDINGS_FILE));
    if (pinnedLock !== undefined && cached?.lock !== pinnedLock) {
      return this.initialise(tofu, withLockFile(files, pinnedLock), signal);
    }
    const findings = cached ?? (await this.#fill(folder, moduleTofu, files, signal));
    return { ...findings, folder, files: withLockFile(files, findings.lock), tofu: moduleTofu };
  }

  /** Rejects if `tofu validate` does. It is slow with a large provider, so a success is remembered. */
  async validate({ folder, tofu }: InitialisedModule, signal: AbortSignal): Promise<void> {
    const marker = join(folder, "valid");
    if (existsSync(marker)) return;
    await runQuery(tofu, ["validate", "-json"], join(folder, "module"), signal);
    await writeFile(marker, "");
  }

  async #fill(folder: string, tofu: Tofu, files: ModuleFiles, signal: AbortSignal): Promise<Findings> {
    const plugins = join(this.#root, "plugins");
    await mkdir(plugins, { recursive: true, mode: 0o700 });
    // One lock serves all modules, because they share the folder of plugins.
    return withLock(join(this.#root, "lock"), signal, async () => {
      const madeMeanwhile = await readJson<Findings>(join(folder, FINDINGS_FILE));
      if (madeMeanwhile) return madeMeanwhile;

      await rm(folder, { recursive: true, force: true });
      const cwd = join(folder, "module");
      await writeModule(files, cwd);
      const mirror = this.#providerMirror ? [`-plugin-dir=${this.#providerMirror}`] : [];
      const init = ["init", "-json", "-no-color", ...mirror];
      await runQuery(withEnvironment(tofu, { TF_PLUGIN_CACHE_DIR: plugins }), init, cwd, signal);

      const shown = await runQuery(tofu, ["show", "-json", "-module=."], cwd, signal);
      const { variables = {}, outputs = {} } = (JSON.parse(shown) as { root_module: Partial<ModuleInterface> })
        .root_module;
      const findings = { lock: (await readText(join(cwd, LOCK_FILE))) ?? "", declared: { variables, outputs } };
      await replaceFile(join(folder, FINDINGS_FILE), JSON.stringify(findings));
      return findings;
    });
  }
}
