import { readFile } from "node:fs/promises";
import { DPKG_STATUS } from "./dpkg.js";
import { accepts, type Dependency, fieldOf, type PackageRecord, parseDependencies, parseRecord } from "./records.js";

/**
 * apt does nothing at all while an installed package is broken, and its own remedy is to remove that package. So apt is
 * given a copy of dpkg's database without just these faults. dpkg itself still sees them.
 */
export type Breakage = Readonly<{
  /** For each broken package, the first name in each of its relations that does not hold. */
  unmet: ReadonlyMap<string, readonly string[]>;
  /** The half-installed packages that no repository has. */
  lost: readonly string[];
}>;

export const NO_BREAKAGE: Breakage = { unmet: new Map(), lost: [] };

export const countFaults = ({ unmet, lost }: Breakage): number => [...unmet.values()].flat().length + lost.length;

/** Whether apt has failed because of the state of the host, and not because of the request. */
export const blamesHost = (output: string): boolean => /--fix-broken|needs to be reinstalled/.test(output);

/** Adds the faults that `apt-get check` has reported to those that are known. */
export function withComplaints(known: Breakage, output: string): Breakage {
  const unmet = new Map(known.unmet);
  for (const [, name = "", lines = ""] of output.matchAll(/^ (\S+) : (.*(?:\n {2}.*)*)/gm)) {
    const others = [...lines.matchAll(/(?:Depends|Conflicts|Breaks): ([^\s:]+)/g)].map(([, other = ""]) => other);
    unmet.set(name, [...new Set([...(unmet.get(name) ?? []), ...others])]);
  }
  const lost = new Set(known.lost);
  const newlyLost = /The package (\S+) needs to be reinstalled/.exec(output)?.[1];
  if (newlyLost) lost.add(newlyLost);
  return { unmet, lost: [...lost] };
}

function withoutRelations(paragraph: string, names: readonly string[]): string {
  return paragraph.replace(/\n(Pre-Depends|Depends|Conflicts|Breaks):.*(?:\n[ \t].*)*/g, (_, field: string) => {
    const entries = fieldOf(paragraph, field).split(",");
    const kept = entries.filter((entry) => !names.includes(parseDependencies(entry)[0]?.[0]?.name ?? ""));
    return kept.length > 0 ? `\n${field}: ${kept.join(",")}` : "";
  });
}

/** Resolves to the text of dpkg's database as it would be without these faults. */
export async function statusWithout({ unmet, lost }: Breakage, native: string): Promise<string> {
  const paragraphs = (await readFile(DPKG_STATUS, "utf8")).split("\n\n").map((paragraph) => {
    const { name } = parseRecord(paragraph, native);
    const fixed = lost.includes(name) ? paragraph.replace(/^Status: (\S+) .*/m, "Status: $1 ok installed") : paragraph;
    const unmetNames = unmet.get(name);
    return unmetNames ? withoutRelations(fixed, unmetNames) : fixed;
  });
  return paragraphs.join("\n\n");
}

/**
 * Names the first choice for each unmet dependency of a broken package, unless one of the `coming` packages meets it.
 */
export function stillLacking(broken: PackageRecord, { unmet }: Breakage, coming: readonly PackageRecord[]): string[] {
  const isMet = (dependency: Dependency): boolean =>
    coming.some(
      ({ plainName, version, provides }) =>
        (plainName === dependency.name && accepts(dependency, version)) || provides.includes(dependency.name),
    );
  return broken.depends.flatMap((alternatives) => {
    const name = alternatives[0]?.name ?? "";
    if (!unmet.get(broken.name)?.includes(name) || alternatives.some(isMet)) return [];
    return broken.architecture ? `${name}:${broken.architecture}` : name;
  });
}
