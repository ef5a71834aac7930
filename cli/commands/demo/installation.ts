import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { kinds, referenceTo } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { namesIn } from "../../../libs/base/files.js";
import { isRoot } from "../../../libs/base/folders.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { withConnection } from "../../client/connect.js";
import { type Api, listAll } from "../../client/resources.js";
import { waitUntilGone } from "../../client/wait.js";
import { tell } from "../../output/terminal.js";
import { configPathIn } from "../../sdk/config.js";
import type { Cleanup } from "../../server/cleanup.js";
import { startAll } from "../../server/start-all.js";

/** Also those that the user has added while trying things. */
async function deleteClusters(api: Api): Promise<void> {
  tell("", "Removing the hosts.");
  for (const { metadata } of await listAll(api, kinds.project, "")) {
    for (const cluster of await listAll(api, kinds.cluster, metadata.name)) {
      await api.delete({ resource: referenceTo(kinds.cluster, cluster), dryRun: false });
      await waitUntilGone(api, kinds.cluster, metadata.name, cluster.metadata.uid, { timeoutMs: 300_000 });
    }
  }
}

/** An installation that lasts as long as one demo. */
export class DemoInstallation {
  readonly dataDir: string;
  readonly #cleanup: Cleanup;
  #mayHaveHosts = false;

  private constructor(dataDir: string, cleanup: Cleanup) {
    this.dataDir = dataDir;
    this.#cleanup = cleanup;
  }

  /** All in the folder is removed afterwards, so a given one must hold nothing. */
  static async in(given: string | undefined, cleanup: Cleanup): Promise<DemoInstallation> {
    if (given !== undefined && (await namesIn(resolve(given))).length > 0)
      throw new UsageError(`${resolve(given)} is not empty, and the demo removes all in its folder; name a new one`);
    const wasThere = given !== undefined && existsSync(resolve(given));
    // /tmp is often memory, and real hosts need a disk under them.
    const parent = isRoot() && !process.env.TMPDIR ? "/var/tmp" : tmpdir();
    const dataDir = given === undefined ? await mkdtemp(join(parent, "oakum-demo-")) : resolve(given);
    await mkdir(dataDir, { recursive: true, mode: 0o700 });
    const installation = new DemoInstallation(dataDir, cleanup);
    cleanup.add(async () => {
      if (installation.#mayHaveHosts)
        return tell(`Hosts are left. Run \`oakum up --data-dir ${dataDir}\`, and delete their clusters.`);
      for (const name of wasThere ? await namesIn(dataDir) : [""])
        await rm(join(dataDir, name), { recursive: true, force: true, maxRetries: 5 });
    });
    return installation;
  }

  /** Starts the services on `host`, and runs `work` as their admin. */
  async run<T>(host: string, work: (api: Api) => Promise<T>): Promise<T> {
    const { dataDir } = this;
    const config = configPathIn(this.dataDir);
    // The demo's key must never be written to, or taken from, a real installation's place.
    delete process.env.OAKUM_MASTER_KEY_FILE;
    const address = await startAll({ dataDir, listen: `${host}:0` }, createLogger("error"), this.#cleanup);
    tell(`oakum is ready on ${address}`, "");
    this.#mayHaveHosts = true;
    this.#cleanup.add(async () => {
      await withConnection(config, deleteClusters);
      this.#mayHaveHosts = false;
    });
    return withConnection(config, work);
  }
}
