// A profile may name a package in several ways: with an architecture, or by a virtual name that another package
// provides.
import { type Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import type { Blocked } from "../driver.js";
import type { Installed, InstalledPackage } from "./installed-packages.js";
import type { PackageManager } from "./package-manager.js";
import type { ResolvedName } from "./package-transaction.js";

/** A profile's packages under the names that the package manager has for them. */
export type DeclaredPackages = Readonly<{
  wanted: Readonly<Record<string, Package>>;
  /** For each name in `wanted`, the name that the profile uses. */
  spelling: ReadonlyMap<string, string>;
  blocked: Blocked[];
  warnings: string[];
}>;

/** One package of a profile. `target` is its name there. */
type ResolvedEntry = Readonly<{ target: string; entry: Package; resolved: ResolvedName }>;

/** The result of `declaredPackages` while it is being built. */
type DeclarationsInProgress = { wanted: Record<string, Package>; spelling: Map<string, string>; blocked: Blocked[] };

export function withoutArchitecture(name: string): string {
  return name.replace(/:.*/, "");
}

/** Resolves to the installed package that each of a profile's names stands for, where there is one. */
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
    const candidates = [name, ...providers].flatMap((candidate) => installed.get(candidate) ?? []);
    const best = candidates.find(({ broken }) => !broken) ?? candidates[0];
    if (best) found.set(declared, best);
  }
  return found;
}

function declare({ wanted, spelling }: DeclarationsInProgress, name: string, { target, entry }: ResolvedEntry): void {
  wanted[name] = entry;
  spelling.set(name, target);
}

function isProvidedByOthers({ entry, resolved }: ResolvedEntry): boolean {
  return resolved.providers.length > 0 && entry.state !== Presence.ABSENT;
}

/** Where two entries stand for one package and disagree, neither is carried out. */
function declareRealPackages(declarations: DeclarationsInProgress, entries: readonly ResolvedEntry[]): void {
  const { wanted, spelling, blocked } = declarations;
  const disputed: string[] = [];

  for (const current of entries) {
    const { target, entry, resolved } = current;
    const earlier = entryOf(wanted, resolved.name);
    if (earlier === undefined) {
      declare(declarations, resolved.name, current);
    } else if (earlier.state !== entry.state || earlier.version !== entry.version) {
      const message = `${spelling.get(resolved.name)} is the same package, and is declared otherwise; remove one of them`;
      blocked.push({ target, message });
      disputed.push(resolved.name);
    }
  }
  for (const name of disputed) delete wanted[name];
}

/** A virtual package stands for an installed provider that is not being removed, if there is one. */
function declareVirtualPackage(
  declarations: DeclarationsInProgress,
  current: ResolvedEntry,
  installed: Installed,
): void {
  const { wanted, spelling, blocked } = declarations;
  const { target, entry, resolved } = current;
  if (entry.version !== "") {
    const message = `it is a virtual package, which has no versions; pin ${listSome(resolved.providers)} instead`;
    blocked.push({ target, message });
    return;
  }

  const remaining = resolved.providers.filter((name) => entryOf(wanted, name)?.state !== Presence.ABSENT);
  const provider = remaining.find((name) => !installed.get(name)?.broken) ?? remaining[0];
  if (provider === undefined) declare(declarations, resolved.name, current);
  else if (!spelling.has(provider)) declare(declarations, provider, current);
}

/** `absent` removes only the package of that very name, so this warns of others that a user may have meant as well. */
function warnOfNamesakes(
  { spelling }: DeclarationsInProgress,
  { target, resolved }: ResolvedEntry,
  installed: Installed,
): string[] {
  const otherArchitectures = [...installed.keys()].filter((name) => name.startsWith(`${resolved.name}:`));
  const namesakes = [...resolved.providers, ...otherArchitectures].filter((name) => !spelling.has(name));
  if (namesakes.length === 0) return [];
  return [`${target} is declared absent, which leaves ${listSome(namesakes)} installed; declare that by its name`];
}

export function declaredPackages(
  packages: Readonly<Record<string, Package>>,
  resolvedNames: ReadonlyMap<string, ResolvedName>,
  installed: Installed,
): DeclaredPackages {
  const entries = sortedEntries(packages).map(([target, entry]) => {
    const resolved = resolvedNames.get(target) ?? { name: target, providers: [] };
    return { target, entry, resolved };
  });

  const declarations: DeclarationsInProgress = { wanted: {}, spelling: new Map(), blocked: [] };
  const real = entries.filter((entry) => !isProvidedByOthers(entry));
  declareRealPackages(declarations, real);
  for (const entry of entries.filter(isProvidedByOthers)) declareVirtualPackage(declarations, entry, installed);

  const absent = entries.filter(({ entry }) => entry.state === Presence.ABSENT);
  return { ...declarations, warnings: absent.flatMap((entry) => warnOfNamesakes(declarations, entry, installed)) };
}
