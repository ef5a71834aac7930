import { HostProfileSpec } from "../../../libs/api/index.js";
import { release } from "../../../libs/base/package-files.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { listLeftovers } from "../../../services/node-agent/agent/system/leftovers.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { print, table } from "../../output/terminal.js";

export async function showLeftovers(): Promise<void> {
  await prepareOwnFolder();
  const { notes } = await realSystem(ownFolder.path, release());
  const state = (await ownFolder.assignment())?.state ?? HostProfileSpec.create();
  const rows = listLeftovers(state, notes.values).map(([noun, name]) => [`  ${noun}`, name]);
  print(
    rows.length > 0 ? "These stay as they are without oakum's agent:" : "Oakum's agent has left nothing on this host.",
    ...table(rows),
  );
}
