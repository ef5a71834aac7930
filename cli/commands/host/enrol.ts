import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { AGENT_PATHS, AGENT_UNIT, type AgentSettings } from "../../../libs/agent-package/layout.js";
import { systemCheck } from "../../../libs/agent-package/supported-systems.js";
import { parseAddress } from "../../../libs/base/address.js";
import { UsageError } from "../../../libs/base/errors.js";
import { replaceFile } from "../../../libs/base/files.js";
import { release } from "../../../libs/base/package-files.js";
import { lastLines, run, tryRun } from "../../../libs/base/programs.js";
import { parseJoinToken } from "../../../libs/pki/join-token.js";
import { readFacts } from "../../../services/node-agent/agent/drivers/facts.js";
import { Systemd } from "../../../services/node-agent/agent/drivers/services/systemd.js";
import { enrol } from "../../../services/node-agent/agent/link/identity.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { print, warn } from "../../output/terminal.js";
import type { HostEnrolOptions } from "./command.js";

const ENROLMENT_TIMEOUT_MS = 30_000;

function readJoinToken(): string {
  const joinToken = process.env.OAKUM_JOIN_TOKEN ?? "";
  if (!parseJoinToken(joinToken)) {
    throw new UsageError("OAKUM_JOIN_TOKEN holds no join token; `oakum token create` makes one");
  }
  return joinToken;
}

/** Fails unless the agent supports this system and its package is installed. */
async function requireInstalledAgent({ withoutSystemd }: HostEnrolOptions): Promise<void> {
  const { code, stderr } = await tryRun(["sh", "-c", systemCheck({ needsSystemd: !withoutSystemd })]);
  if (code !== 0) throw new Error(lastLines(stderr, 1).replace(/^error: /, ""));

  if (!existsSync(AGENT_PATHS.launcher)) {
    throw new UsageError("the package oakum-agent is not installed; use the command that `oakum token create` prints");
  }
}

/** Exchanges the token for an identity, and stores the hub's addresses for the agent. */
async function enrolWithHub({ hub, publicHub }: AgentSettings, joinToken: string): Promise<void> {
  const facts = await readFacts(release());
  const { host } = await enrol(
    { folder: ownFolder, publicHub, joinToken, facts },
    AbortSignal.timeout(ENROLMENT_TIMEOUT_MS),
  );

  await mkdir(dirname(AGENT_PATHS.settings), { recursive: true });
  await replaceFile(AGENT_PATHS.settings, JSON.stringify({ hub, publicHub } satisfies AgentSettings));
  print(`This machine is enrolled as ${host}.`);
}

export async function enrolHost(options: HostEnrolOptions): Promise<void> {
  parseAddress(options.hub);
  parseAddress(options.publicHub);
  const joinToken = readJoinToken();
  await requireInstalledAgent(options);

  await prepareOwnFolder();
  const oldIdentity = await ownFolder.identity();
  if (oldIdentity && !options.replace) {
    throw new UsageError(
      `this machine is enrolled as ${oldIdentity.host} already; to give that up, add --replace to the command`,
    );
  }

  const hasSystemd = new Systemd().available();
  const hasOldAgent = hasSystemd && Boolean(oldIdentity);
  if (hasOldAgent) await run(["systemctl", "stop", AGENT_UNIT]);
  try {
    await enrolWithHub(options, joinToken);
  } catch (error) {
    // The old identity is untouched, so the agent can carry on with it.
    if (hasOldAgent) await tryRun(["systemctl", "start", AGENT_UNIT]);
    throw error;
  }

  if (hasSystemd) await run(["systemctl", "enable", "--now", AGENT_UNIT]);
  else warn([`systemd does not run here; keep \`${AGENT_PATHS.command} agent\` running by other means`]);
}
