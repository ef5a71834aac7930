// The program that runs on hosts. scripts/build.mjs bundles it into one file.
import { mkdir } from "node:fs/promises";
import { messageOf } from "../../../libs/base/errors.js";
import { readJson } from "../../../libs/base/files.js";
import { stopper } from "../../../libs/base/waiting.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { realSystem } from "../drivers/real-system.js";
import { runAgent } from "./agent.js";

declare const OAKUM_RELEASE: string;

const SETTINGS_PATH = "/etc/oakum-agent/agent.json";
const STATE_DIR = "/var/lib/oakum-agent";

type Settings = Readonly<{ hub: string; publicHub: string; joinToken: string }>;

async function main(): Promise<void> {
  const settings = await readJson<Settings>(SETTINGS_PATH);
  if (settings === undefined)
    throw new Error(`${SETTINGS_PATH} is missing, so this host has not been set up for oakum`);
  process.umask(0o022);
  await mkdir(STATE_DIR, { recursive: true, mode: 0o700 });
  const stopping = stopper();
  process.on("SIGTERM", () => stopping.abort());
  const options = {
    stateDir: STATE_DIR,
    system: await realSystem(STATE_DIR, OAKUM_RELEASE),
    joinToken: settings.joinToken,
    findHub: async () => ({ address: settings.hub, publicAddress: settings.publicHub }),
    log: createLogger(),
  };
  await runAgent(options, stopping.signal);
}

main().catch((error: unknown) => {
  console.error(`oakum-agent: ${messageOf(error)}`);
  process.exit(1);
});
