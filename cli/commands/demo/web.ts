import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { kinds } from "../../../libs/api/kinds.js";
import { packageFile } from "../../../libs/base/package-files.js";
import { untilAborted } from "../../../libs/base/waiting.js";
import { loadManifest, submit } from "../../client/manifests.js";
import { listAll } from "../../client/resources.js";
import { waitForApplied } from "../../client/wait.js";
import { describeChanges } from "../../output/changes.js";
import { print, tell } from "../../output/terminal.js";
import { configPathIn } from "../../sdk/config.js";
import { type Cleanup, stopSignal } from "../../server/cleanup.js";
import { DemoInstallation } from "./installation.js";
import { describePage } from "./pages.js";
import { prepareForRealHosts } from "./system-packages.js";

export type WebDemoOptions = Readonly<{ dataDir?: string; once?: boolean; simulated?: boolean }>;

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
export async function webDemo(options: WebDemoOptions, cleanup: Cleanup): Promise<string[]> {
  const signal = stopSignal();
  const installation = await DemoInstallation.in(options.dataDir, cleanup);
  const { dataDir } = installation;

  const obstacle = options.simulated ? "--simulated was given" : await prepareForRealHosts(dataDir);
  signal.throwIfAborted();
  if (obstacle) tell(`Using simulated hosts: ${obstacle}.`);
  const example = await readFile(packageFile("examples/web-hosts.yaml"), "utf8");
  const manifestPath = join(dataDir, "web-hosts.yaml");
  await writeFile(manifestPath, obstacle ? example.replace("type: local", "type: simulated") : example);
  const manifest = await loadManifest({ file: [manifestPath] }, false);

  return installation.run("127.0.0.1", async (api) => {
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
