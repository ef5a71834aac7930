import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { kinds, referenceTo } from "../../libs/api/kinds.js";
import { isRoot } from "../../libs/base/folders.js";
import { packageFile } from "../../libs/base/package-files.js";
import { untilAborted } from "../../libs/base/waiting.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { configPathIn } from "../client/config.js";
import { type Api, listAll, withConnection } from "../client/connect.js";
import { loadManifest, submit } from "../client/manifests.js";
import { waitForApplied, waitUntilGone } from "../client/wait.js";
import { describePage } from "../demo/pages.js";
import { prepareForRealHosts } from "../demo/system-packages.js";
import { describeChanges } from "../output/changes.js";
import { print, tell } from "../output/terminal.js";
import { Cleanup, stopSignal } from "../server/cleanup.js";
import { startAll } from "./up.js";

type DemoOptions = Readonly<{ once?: boolean; simulated?: boolean }>;

/** Also those that the user has added while trying things. */
async function deleteClusters(api: Api): Promise<void> {
  tell("", "Removing the hosts.");
  for (const { metadata } of await listAll(api, kinds.project, "")) {
    for (const cluster of await listAll(api, kinds.cluster, metadata.name)) {
      await api.delete({ resource: referenceTo(kinds.cluster, cluster), dryRun: false });
      await waitUntilGone(api, kinds.cluster, metadata.name, cluster.metadata.uid, { timeoutMs: 120_000 });
    }
  }
}

function suggestions(dataDir: string, manifestPath: string, realHost: string | undefined): string[] {
  const drift = [
    `  npx oakum local exec ${realHost} -- rm /var/www/html/index.html   # and watch it come back`,
    `  npx oakum events host ${realHost}`,
  ];
  return [
    "",
    "Try these in another terminal, from the same folder:",
    `  export OAKUM_CONFIG=${configPathIn(dataDir)}`,
    "  npx oakum status shop",
    ...(realHost ? drift : []),
    `  sed 's/replicas: 3/replicas: 5/' ${manifestPath} | npx oakum plan -f -   # then: apply --wait -f -`,
    "",
    "Ctrl-C removes everything.",
  ];
}

/** Resolves to one line for each host, with the page that it serves. */
async function runDemo(options: DemoOptions, cleanup: Cleanup): Promise<string[]> {
  const signal = stopSignal();
  // /tmp is often memory, and real hosts need a disk under them.
  const dataDir = await mkdtemp(join(isRoot() && !process.env.TMPDIR ? "/var/tmp" : tmpdir(), "oakum-demo-"));
  cleanup.add(() => rm(dataDir, { recursive: true, force: true, maxRetries: 5 }));

  const obstacle = options.simulated ? "--simulated was given" : await prepareForRealHosts(dataDir);
  signal.throwIfAborted();
  if (obstacle) tell(`Using simulated hosts: ${obstacle}.`);
  const example = await readFile(packageFile("examples/web-hosts.yaml"), "utf8");
  const manifestPath = join(dataDir, "web-hosts.yaml");
  await writeFile(manifestPath, obstacle ? example.replace("type: local", "type: simulated") : example);
  const manifest = await loadManifest({ file: [manifestPath] }, false);

  // The demo's key must never be written to, or taken from, a real installation's place.
  delete process.env.OAKUM_MASTER_KEY_FILE;
  tell(`oakum is ready on ${await startAll({ dataDir, listen: "127.0.0.1:0" }, createLogger("error"), cleanup)}`, "");
  cleanup.add(() => withConnection(configPathIn(dataDir), deleteClusters));

  return withConnection(configPathIn(dataDir), async (api) => {
    tell("The plan for examples/web-hosts.yaml:", ...describeChanges((await submit(manifest, api.plan)).changes), "");
    await waitForApplied(api, (await submit(manifest, api.apply)).results, { timeoutMs: 1_200_000, signal });
    const machines = await listAll(api, kinds.machine, "");
    const pages = await Promise.all(machines.map(describePage));
    if (options.once) return pages;
    print("", ...pages);
    tell(...suggestions(dataDir, manifestPath, obstacle ? undefined : machines[0]?.metadata.name));
    await untilAborted(signal);
    return [];
  });
}

export async function demo(options: DemoOptions): Promise<void> {
  print(...(await Cleanup.around((cleanup) => runDemo(options, cleanup))));
}
