import { HostProfileSpec, Presence } from "../../../libs/api/index.js";
import { release } from "../../../libs/base/package-files.js";
import { TABLE } from "../../../services/node-agent/agent/drivers/firewall/ruleset.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { print, table } from "../../output/terminal.js";

export async function leftovers(): Promise<void> {
  await prepareOwnFolder();
  const { heldPackages, ownFiles, memberships, firewall } = (await realSystem(ownFolder.path, release())).notes.values;
  const state = (await ownFolder.assignment())?.state ?? HostProfileSpec.create();
  const present = (entries: Readonly<Record<string, { state: Presence }>>): string[] =>
    Object.entries(entries).flatMap(([name, entry]) => (entry.state === Presence.ABSENT ? [] : name));
  const lists = {
    package: present(state.packages),
    "package hold": heldPackages,
    file: [...present(state.files), ...ownFiles.map((entry) => entry.replace(/^\S+ /, ""))],
    service: Object.keys(state.services),
    user: present(state.users),
    "group membership": memberships,
    "firewall table": firewall ? [`${TABLE}, also loaded at boot`] : [],
  };
  const rows = Object.entries(lists).flatMap(([what, names]) => [...names].sort().map((name) => [`  ${what}`, name]));
  print(
    rows.length > 0 ? "These stay as they are without oakum's agent:" : "Oakum has left nothing on this host.",
    ...table(rows),
  );
}
