import type { PackageRequest } from "../../host/installed-packages.js";
import { accepts, type Catalogue, type PackageRecord } from "./records.js";

/** Whether the versions that `dependant` asks for include that of `other`. */
function allowsVersionOf(dependant: PackageRecord, other: PackageRecord): boolean {
  if (other.architecture !== "" && other.architecture !== dependant.architecture) return true;
  return dependant.constraints.every((each) => each.name !== other.plainName || accepts(each, other.version));
}

function fitTogether(a: PackageRecord, b: PackageRecord): boolean {
  if (a.plainName === b.plainName) return !(a.isMultiArchSame && b.isMultiArchSame) || a.version === b.version;
  return allowsVersionOf(a, b) && allowsVersionOf(b, a);
}

/** Names the dependencies with an upper bound, for which the newest version may be too new. */
async function boundedDependencies(
  { architecture, constraints }: PackageRecord,
  catalogue: Catalogue,
): Promise<string[]> {
  const names = constraints.filter(({ operator }) => /^[<=]/.test(operator)).map(({ name }) => name);
  if (architecture === "") return names;

  // A foreign package depends on those of its own architecture, where there are any.
  const found: string[] = [];
  for (const plain of names) {
    const { versions } = await catalogue.offerOf(`${plain}:${architecture}`);
    found.push(versions.length > 0 ? `${plain}:${architecture}` : plain);
  }
  return found;
}

/**
 * Finds the versions of other packages that go with the requested ones, so that they can be made apt's candidates.
 * apt's solver knows only the installed version and the candidate of each package. By itself, it cannot install an
 * older `tool` that depends on `tool-common (= its version)`, and it would remove a plugin rather than move that too.
 * Checking the result is left to apt.
 *
 * A request with an empty version gets the best one that fits. The packages in `fixed` do not move.
 */
export async function matchingVersions(
  requests: readonly PackageRequest[],
  fixed: readonly string[],
  installed: ReadonlyMap<string, PackageRecord>,
  catalogue: Catalogue,
): Promise<Map<string, string>> {
  const settled = new Map([...installed].filter(([name]) => fixed.includes(name)));
  const moving: PackageRecord[] = [];
  const fits = (record: PackageRecord): boolean => [...settled.values()].every((other) => fitTogether(record, other));

  function settle(record: PackageRecord | undefined): void {
    if (record === undefined) return;
    settled.set(record.name, record);
    moving.push(record);
  }

  async function settleBestFit(name: string): Promise<void> {
    const choices = await catalogue.choicesOf(name);
    settle(choices.find(fits));
  }

  // The requests with a version come first, as the others have to fit them.
  const pinned = requests.filter(({ version }) => version !== "");
  const unpinned = requests.filter(({ version }) => version === "");
  for (const { name, version } of pinned) settle(await catalogue.recordOf(name, version));
  for (const { name } of unpinned) await settleBestFit(name);

  // The loop also visits the records that `settle` adds meanwhile.
  for (const record of moving) {
    const clashing = [...installed.values()].filter((other) => !settled.has(other.name) && !fitTogether(record, other));
    const missing = (await boundedDependencies(record, catalogue)).filter((name) => !installed.has(name));
    const affected = [...clashing.map(({ name }) => name), ...missing];
    await catalogue.load(affected);
    for (const name of affected) {
      if (!settled.has(name)) await settleBestFit(name);
    }
  }
  return new Map(moving.map(({ name, version }) => [name, version]));
}
