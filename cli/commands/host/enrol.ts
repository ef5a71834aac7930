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
import { ownFolder as folder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { print, warn } from "../../output/terminal.js";

type EnrolOptions = AgentSettings & Readonly<{ replace?: boolean; withoutSystemd?: boolean }>;

async function requireSupportedSystem(needsSystemd: boolean): Promise<void> {
  const { code, stderr } = await tryRun(["sh", "-c", systemCheck({ needsSystemd })]);
  if (code !== 0) throw new Error(lastLines(stderr, 1).replace(/^error: /, ""));
}

export async function hostEnrol({ hub, publicHub, replace, withoutSystemd }: EnrolOptions): Promise<void> {
  for (const address of [hub, publicHub]) parseAddress(address);
  const joinToken = process.env.OAKUM_JOIN_TOKEN ?? "";
  if (!parseJoinToken(joinToken))
    throw new UsageError("OAKUM_JOIN_TOKEN holds no join token; `oakum token create` makes one");
  await requireSupportedSystem(!withoutSystemd);
  if (!existsSync(AGENT_PATHS.launcher))
    throw new UsageError("the package oakum-agent is not installed; use the command that `oakum token create` prints");
  await prepareOwnFolder();
  const known = await folder.identity();
  if (known && !replace) {
    throw new UsageError(
      `this machine is enrolled as ${known.host} already; to give that up, add --replace to the command`,
    );
  }

  const hasSystemd = new Systemd().available();
  if (hasSystemd && known) await run(["systemctl", "stop", AGENT_UNIT]);
  try {
    const facts = await readFacts(release());
    const { host } = await enrol({ folder, publicHub, joinToken, facts }, AbortSignal.timeout(30_000));
    await mkdir(dirname(AGENT_PATHS.settings), { recursive: true });
    await replaceFile(AGENT_PATHS.settings, JSON.stringify({ hub, publicHub } satisfies AgentSettings));
    print(`This machine is enrolled as ${host}.`);
  } catch (error) {
    // The old identity is untouched, so its agent goes on.
    if (hasSystemd && known) await tryRun(["systemctl", "start", AGENT_UNIT]);
    throw error;
  }
  if (hasSystemd) await run(["systemctl", "enable", "--now", AGENT_UNIT]);
  else warn([`systemd does not run here; keep \`${AGENT_PATHS.command} agent\` running by other means`]);
}
