import { readFile } from "node:fs/promises";
import { DPKG_STATUS } from "./dpkg.js";
import { accepts, type Dependency, fieldOf, type PackageRecord, parseDependencies, parseRecord } from "./records.js";

/**
 * apt does nothing at all while an installed package is broken, and its own remedy is to remove that package. So apt is
 * given a copy of dpkg's database without just these faults. dpkg itself still sees them.
 */
export type Breakage = Readonly<{
  /** By package: the first name in each of its relations that does not hold. */
  unmet: ReadonlyMap<string, readonly string[]>;
  /** Half-installed packages that no repository has. */
  lost: readonly string[];
}>;

export const NO_BREAKAGE: Breakage = { unmet: new Map(), lost: [] };

export const sizeOf = ({ unmet, lost }: Breakage): number => [...unmet.values()].flat().length + lost.length;

/** Whether apt has failed over the state of the host, and not over what it was asked for. */
export const blamesHost = (output: string): boolean => /--fix-broken|needs to be reinstalled/.test(output);

/** Adds what `apt-get check` has complained of. */
export function withComplaints(known: Breakage, output: string): Breakage {
  const unmet = new Map(known.unmet);
  for (const [, name = "", lines = ""] of output.matchAll(/^ (\S+) : (.*(?:\n {2}.*)*)/gm)) {
    const others = [...lines.matchAll(/(?:Depends|Conflicts|Breaks): ([^\s:]+)/g)].map(([, other = ""]) => other);
    unmet.set(name, [...new Set([...(unmet.get(name) ?? []), ...others])]);
  }
  const lost = /The package (\S+) needs to be reinstalled/.exec(output)?.[1];
  return { unmet, lost: [...new Set([...known.lost, ...(lost ? [lost] : [])])] };
}

function withoutRelations(paragraph: string, names: readonly string[]): string {
  return paragraph.replace(/\n(Pre-Depends|Depends|Conflicts|Breaks):.*(?:\n[ \t].*)*/g, (_, field: string) => {
    const entries = fieldOf(paragraph, field).split(",");
    const kept = entries.filter((entry) => !names.includes(parseDependencies(entry)[0]?.[0]?.name ?? ""));
    return kept.length > 0 ? `\n${field}: ${kept.join(",")}` : "";
  });
}

export async function statusWithout({ unmet, lost }: Breakage, native: string): Promise<string> {
  const paragraphs = (await readFile(DPKG_STATUS, "utf8")).split("\n\n").map((paragraph) => {
    const { name } = parseRecord(paragraph, native);
    const whole = lost.includes(name) ? paragraph.replace(/^Status: (\S+) .*/m, "Status: $1 ok installed") : paragraph;
    return unmet.has(name) ? withoutRelations(whole, unmet.get(name) ?? []) : whole;
  });
  return paragraphs.join("\n\n");
}

/** The first choice for each unmet dependency of a broken package, unless one of the `coming` packages meets it. */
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
