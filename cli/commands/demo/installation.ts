import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { kinds, referenceTo } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { namesIn } from "../../../libs/base/files.js";
import { isRoot } from "../../../libs/base/folders.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { withClient } from "../../client/connect.js";
import { listAll } from "../../client/resources.js";
import { waitUntilGone } from "../../client/wait.js";
import { printNote } from "../../output/terminal.js";
import type { Client, SystemApi } from "../../sdk/client.js";
import { configPathIn } from "../../sdk/config.js";
import type { Cleanup } from "../../server/cleanup.js";
import { startAllServices } from "../../server/start-all.js";

const CLUSTER_DELETION_TIMEOUT_MS = 300_000;

/** Deletes the clusters of every project, including any that the user has added while trying things out. */
async function deleteAllClusters({ system }: Client): Promise<void> {
  printNote("", "Removing the hosts.");
  for (const project of await listAll(system, kinds.project, "")) {
    const projectName = project.metadata.name;
    for (const cluster of await listAll(system, kinds.cluster, projectName)) {
      await system.delete({ resource: referenceTo(kinds.cluster, cluster), dryRun: false });
      await waitUntilGone(system, kinds.cluster, projectName, cluster.metadata.uid, {
        timeoutMs: CLUSTER_DELETION_TIMEOUT_MS,
      });
    }
  }
}

function createTemporaryFolder(): Promise<string> {
  // /tmp is often in memory, and real hosts, which only root can start, need a disk.
  const parent = isRoot() && !process.env.TMPDIR ? "/var/tmp" : tmpdir();
  return mkdtemp(join(parent, "oakum-demo-"));
}

async function requireEmptyFolder(folder: string): Promise<string> {
  if ((await namesIn(folder)).length > 0) {
    throw new UsageError(`${folder} is not empty, and the demo removes all in its folder; name a new one`);
  }
  return folder;
}

function removeTree(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 5 });
}

/** An installation of oakum that lasts as long as one demo. */
export class DemoInstallation {
  readonly dataDir: string;
  readonly #cleanup: Cleanup;
  #mayHaveHosts = false;

  private constructor(dataDir: string, cleanup: Cleanup) {
    this.dataDir = dataDir;
    this.#cleanup = cleanup;
  }

  /**
   * Prepares the given data folder, or a temporary one. The cleanup empties the folder, so a given one must be empty.
   */
  static async create(givenFolder: string | undefined, cleanup: Cleanup): Promise<DemoInstallation> {
    const dataDir =
      givenFolder === undefined ? await createTemporaryFolder() : await requireEmptyFolder(resolve(givenFolder));
    const keepFolder = givenFolder !== undefined && existsSync(dataDir);
    await mkdir(dataDir, { recursive: true, mode: 0o700 });

    const installation = new DemoInstallation(dataDir, cleanup);
    cleanup.add(() => installation.#removeData({ keepFolder }));
    return installation;
  }

  /** Starts the services on an address of this machine, and runs `work` as their admin. */
  async run<T>(listenHost: string, work: (system: SystemApi) => Promise<T>): Promise<T> {
    const { dataDir } = this;
    const configFile = configPathIn(dataDir);

    // The demo must never read or write a real installation's master key.
    delete process.env.OAKUM_MASTER_KEY_FILE;
    const address = await startAllServices(
      { dataDir, listen: `${listenHost}:0` },
      createLogger("error"),
      this.#cleanup,
    );
    printNote(`oakum is ready on ${address}`, "");

    this.#mayHaveHosts = true;
    this.#cleanup.add(async () => {
      await withClient(configFile, deleteAllClusters);
      this.#mayHaveHosts = false;
    });
    return withClient(configFile, ({ system }) => work(system));
  }

  /** If the hosts could not be removed, the data stays, because it is needed to remove them later. */
  async #removeData({ keepFolder }: Readonly<{ keepFolder: boolean }>): Promise<void> {
    if (this.#mayHaveHosts) {
      printNote(`Hosts are left. Run \`oakum up --data-dir ${this.dataDir}\`, and delete their clusters.`);
    } else if (keepFolder) {
      for (const name of await namesIn(this.dataDir)) await removeTree(join(this.dataDir, name));
    } else {
      await removeTree(this.dataDir);
    }
  }
}
