import { type Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import type { Blocked } from "../driver.js";
import type { InstalledPackage } from "./installed-packages.js";
import type { PackageManager } from "./package-manager.js";
import type { ResolvedName } from "./package-transaction.js";

/** A profile's packages under the names that the package manager has for them. */
export type DeclaredPackages = Readonly<{
  wanted: Readonly<Record<string, Package>>;
  /** For each name in `wanted`: the one in the profile. */
  spelling: ReadonlyMap<string, string>;
  blocked: Blocked[];
  warnings: string[];
}>;

export const withoutArchitecture = (name: string): string => name.replace(/:.*/, "");

/** The installed package that each of a profile's names stands for, where there is one. */
export async function installedUnder(
  manager: PackageManager,
  names: readonly string[],
  known?: ReadonlyMap<string, InstalledPackage>,
): Promise<Map<string, InstalledPackage>> {
  const installed = known ?? (await manager.installed());
  const resolved = await manager.resolve(names, installed);
  const found = new Map<string, InstalledPackage>();
  for (const declared of names) {
    const { name, providers } = resolved.get(declared) ?? { name: declared, providers: [] };
    const packages = [name, ...providers].flatMap((each) => installed.get(each) ?? []);
    const best = packages.find(({ broken }) => !broken) ?? packages[0];
    if (best) found.set(declared, best);
  }
  return found;
}

/** `absent` removes the package of that very name. These are the ones that a user may have meant as well. */
function namesakesOf({ name, providers }: ResolvedName, installed: ReadonlyMap<string, InstalledPackage>): string[] {
  return [...providers, ...[...installed.keys()].filter((other) => other.startsWith(`${name}:`))];
}

export function declaredPackages(
  packages: Readonly<Record<string, Package>>,
  resolved: ReadonlyMap<string, ResolvedName>,
  installed: ReadonlyMap<string, InstalledPackage>,
): DeclaredPackages {
  const wanted: Record<string, Package> = {};
  const spelling = new Map<string, string>();
  const blocked: Blocked[] = [];
  const warnings: string[] = [];
  const entries = sortedEntries(packages).map(([target, entry]) => {
    const meaning = resolved.get(target) ?? { name: target, providers: [] };
    const isProvided = meaning.providers.length > 0 && entry.state !== Presence.ABSENT;
    return { target, entry, meaning, isProvided };
  });

  function declare(name: string, target: string, entry: Package): void {
    wanted[name] = entry;
    spelling.set(name, target);
  }

  for (const { target, entry, meaning } of entries.filter(({ isProvided }) => !isProvided)) {
    const earlier = entryOf(wanted, meaning.name);
    if (earlier === undefined) declare(meaning.name, target, entry);
    else if (earlier.state !== entry.state || earlier.version !== entry.version) {
      const message = `${spelling.get(meaning.name)} is the same package, and is declared otherwise; remove one of them`;
      blocked.push({ target, message });
    }
  }
  // Where two entries disagree, neither is carried out.
  for (const { target } of blocked) delete wanted[resolved.get(target)?.name ?? target];

  for (const { target, entry, meaning } of entries.filter(({ isProvided }) => isProvided)) {
    const staying = meaning.providers.filter((name) => entryOf(wanted, name)?.state !== Presence.ABSENT);
    const provider = staying.find((name) => !installed.get(name)?.broken) ?? staying[0];
    if (entry.version !== "") {
      const message = `it is a virtual package, which has no versions; pin ${listSome(meaning.providers)} instead`;
      blocked.push({ target, message });
    } else if (provider === undefined) declare(meaning.name, target, entry);
    else if (!spelling.has(provider)) declare(provider, target, entry);
  }

  for (const { target, meaning } of entries.filter(({ entry }) => entry.state === Presence.ABSENT)) {
    const others = namesakesOf(meaning, installed).filter((name) => !spelling.has(name));
    if (others.length === 0) continue;
    warnings.push(`${target} is declared absent, which leaves ${listSome(others)} installed; declare that by its name`);
  }
  return { wanted, spelling, blocked, warnings };
}
