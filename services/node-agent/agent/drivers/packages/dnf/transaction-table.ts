// Reads the table in which dnf shows a transaction.
import type { Effect } from "../../host/package-transaction.js";
import { highestByKey, keyOf, type Rpm, withoutZeroEpoch } from "./rpms.js";

/** Each heading is followed by indented rows. Sections such as `Skipping packages with conflicts` change nothing. */
const SECTION = /^(Installing|Upgrading|Downgrading|Reinstalling|Removing)[^:\n]*:\n((?: .*\n)+)/gm;

/** A package's row starts with one space. One that it replaces is `NAME.ARCH` in dnf 4, and `NAME ARCH` in dnf 5. */
const ROW = /^(?: |( +replacing +))(\S+)(?:\s+|\.)(\w+)\s+(\d\S*-\S+)/gm;

export function hasTable(output: string): boolean {
  return output.includes("Transaction Summary");
}

/** The rows of a table. `outgoing` maps each package that goes to the one that replaces it, if there is one. */
type TableRows = Readonly<{ incoming: Rpm[]; outgoing: Map<string, string | undefined> }>;

function parseRows(output: string): TableRows {
  const incoming: Rpm[] = [];
  const outgoing = new Map<string, string | undefined>();
  for (const [, verb, rows = ""] of output.matchAll(SECTION)) {
    for (const [, isReplaced, name = "", arch = "", version = ""] of rows.matchAll(ROW)) {
      const rpm = { name, arch, version: withoutZeroEpoch(version) };
      const successor = incoming.at(-1);
      if (isReplaced) outgoing.set(keyOf(rpm), successor && keyOf(successor));
      else if (verb === "Removing") outgoing.set(keyOf(rpm), undefined);
      else incoming.push(rpm);
    }
  }
  return { incoming, outgoing };
}

/** Parses a transaction's table. `installed` gives the versions that packages move from, which dnf 4 does not show. */
export function parseEffects(output: string, installed: ReadonlyMap<string, Rpm>): Effect[] {
  const { incoming, outgoing } = parseRows(output);
  const versionOf = (key: string): string => installed.get(key)?.version ?? "";
  const arriving = highestByKey(incoming);
  const effects: Effect[] = [...arriving].map(([name, { version }]) => ({ name, from: versionOf(name), to: version }));
  for (const [name, replacedBy] of outgoing) {
    // An old version that makes room for a new one, as the oldest kernel does, is no removal of the package.
    if (arriving.has(name)) continue;
    const removal = { name, from: versionOf(name), to: "" };
    effects.push(replacedBy ? { ...removal, replacedBy } : removal);
  }
  return effects;
}
