// `oakum demo`, which applies examples/web-hosts.yaml.

import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Machine } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { packageFile } from "../../../libs/base/package-files.js";
import { untilAborted } from "../../../libs/base/waiting.js";
import { applyAndWait, planManifest } from "../../client/apply.js";
import { loadManifest } from "../../client/manifests.js";
import { listAll } from "../../client/resources.js";
import { describeChanges } from "../../output/changes.js";
import { print, printNote } from "../../output/terminal.js";
import { configPathIn } from "../../sdk/config.js";
import { type Cleanup, stopSignal } from "../../server/cleanup.js";
import type { DemoOptions } from "./command.js";
import { DemoInstallation } from "./installation.js";
import { fetchPage } from "./pages.js";
import { prepareForRealHosts } from "./system-packages.js";

const EXAMPLE = "examples/web-hosts.yaml";
const CONVERGENCE_TIMEOUT_MS = 20 * 60_000;

/** Returns one line with what a machine's web server actually answers. */
async function describeWebPage({ metadata, status }: Whole<Machine>): Promise<string> {
  if (status.simulated) return `${metadata.name} (simulated): converged, with no real server to fetch a page from`;

  const url = `http://${status.addresses[0]}/`;
  const page = await fetchPage(url);
  return `${metadata.name} ${url} ${page.trimEnd()}`;
}

function printSuggestions(dataDir: string, manifestPath: string, realHost: string | undefined): void {
  printNote(
    "",
    "Try these in another terminal, from the same folder:",
    `  export OAKUM_CONFIG=${configPathIn(dataDir)}`,
    "  npx oakum status shop",
  );
  if (realHost) {
    printNote(
      `  npx oakum local exec ${realHost} -- rm /var/www/html/index.html   # and watch it come back`,
      `  npx oakum events host ${realHost}`,
    );
  }
  printNote(
    `  sed 's/replicas: 3/replicas: 5/' ${manifestPath} | npx oakum plan -f -   # then: apply --wait -f -`,
    "",
    "Ctrl-C removes everything.",
  );
}

/**
 * Resolves to the lines to print after the cleanup. With `--once`, those show each host and the page that it serves.
 */
export async function runWebDemo(options: DemoOptions, cleanup: Cleanup): Promise<string[]> {
  const signal = stopSignal();
  const installation = await DemoInstallation.create(options.dataDir, cleanup);
  const { dataDir } = installation;

  const whySimulated = options.simulated ? "--simulated was given" : await prepareForRealHosts(dataDir);
  signal.throwIfAborted();
  if (whySimulated) printNote(`Using simulated hosts: ${whySimulated}.`);

  const example = await readFile(packageFile(EXAMPLE), "utf8");
  const manifestPath = join(dataDir, "web-hosts.yaml");
  await writeFile(manifestPath, whySimulated ? example.replace("type: local", "type: simulated") : example);
  const manifest = await loadManifest([manifestPath], { partial: false });

  return installation.run("127.0.0.1", async (system) => {
    const { changes } = await planManifest(system, manifest);
    printNote(`The plan for ${EXAMPLE}:`, ...describeChanges(changes), "");
    await applyAndWait(system, manifest, { timeoutMs: CONVERGENCE_TIMEOUT_MS, signal });

    const machines = await listAll(system, kinds.machine, "");
    const pages = await Promise.all(machines.map(describeWebPage));
    if (options.once) return pages;

    print("", ...pages);
    printSuggestions(dataDir, manifestPath, whySimulated ? undefined : machines[0]?.metadata.name);
    await untilAborted(signal);
    return [];
  });
}
