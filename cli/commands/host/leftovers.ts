import { HostProfileSpec } from "../../../libs/api/index.js";
import { release } from "../../../libs/base/package-files.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { listLeftovers } from "../../../services/node-agent/agent/system/leftovers.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { print, table } from "../../output/terminal.js";

/** An agent stores its assignment. `oakum host apply` has none, and stores only the state that it has reached. */
async function declaredState(): Promise<HostProfileSpec> {
  const assignment = await ownFolder.assignment();
  return assignment?.state ?? (await ownFolder.permitted()) ?? HostProfileSpec.create();
}

export async function showLeftovers(): Promise<void> {
  await prepareOwnFolder();
  const { notes } = await realSystem(ownFolder.path, release());
  const rows = listLeftovers(await declaredState(), notes.values).map(([noun, name]) => [`  ${noun}`, name]);
  print(
    rows.length > 0 ? "These stay as they are without oakum's agent:" : "Oakum's agent has left nothing on this host.",
    ...table(rows),
  );
}
