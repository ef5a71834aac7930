// Reads the records that dpkg and apt-cache keep about packages, and follows their dependencies.
import { run, tryRun } from "../../../../../../libs/base/programs.js";
import { managerError } from "../../host/package-manager.js";
import { compareVersions } from "../../host/package-versions.js";

/** `operator` is one of dpkg's, such as `>=`, or empty if any version will do. */
export type Dependency = Readonly<{ name: string; operator: string; version: string }>;

/** One version of one package. */
export type PackageRecord = Readonly<{
  /** The name, with the architecture if that is foreign, as in `libc6:i386`. */
  name: string;
  plainName: string;
  /** The architecture if it is foreign, and otherwise empty. */
  architecture: string;
  version: string;
  /** Each entry lists alternatives, of which one has to be installed. Their names have no architecture. */
  depends: readonly (readonly Dependency[])[];
  /** The dependencies that ask for certain versions, and have no alternative. */
  constraints: readonly Dependency[];
  provides: readonly string[];
  /** Whether its copies for several architectures can be installed side by side, which takes equal versions. */
  isMultiArchSame: boolean;
  isEssential: boolean;
  isPhased: boolean;
}>;

/**
 * What apt can install of one package. `candidate` is the version that it would choose. `versions` has the highest
 * first.
 */
export type AptOffer = Readonly<{
  candidate: string | undefined;
  versions: readonly Readonly<{ version: string; priority: number }>[];
}>;

/** Spells a package's name as oakum does, with the architecture only if that is foreign. */
export function qualifiedName(name: string, architecture: string, native: string): string {
  return ["", "all", "native", native].includes(architecture) ? name : `${name}:${architecture}`;
}

/** Parses a field such as `a (>= 1) | b, c:any` into one list of alternatives for each entry. */
export function parseDependencies(field: string): Dependency[][] {
  const entries = field.split(",").filter((entry) => entry.trim() !== "");
  return entries.map((entry) =>
    entry.split("|").map((alternative) => {
      const [, name = "", operator = "", version = ""] =
        /([^\s:(]+)[^\s(]*\s*(?:\(\s*([<=>]+)\s*([^\s)]+))?/.exec(alternative) ?? [];
      return { name, operator, version };
    }),
  );
}

/** Whether the offered version meets the dependency. */
export function accepts({ operator, version }: Dependency, offered: string): boolean {
  if (operator === "") return true;
  const order = compareVersions(offered, version);
  if (order === 0) return operator !== "<<" && operator !== ">>";
  return operator.includes(order < 0 ? "<" : ">");
}

/** Returns the value of a field in one paragraph of a control file, with its continuation lines. */
export function fieldOf(paragraph: string, field: string): string {
  return new RegExp(`^${field}:(.*(?:\n[ \t].*)*)`, "im").exec(paragraph)?.[1]?.trim() ?? "";
}

export function parseRecord(paragraph: string, native: string): PackageRecord {
  const field = (key: string): string => fieldOf(paragraph, key);
  const name = qualifiedName(field("Package"), field("Architecture"), native);
  const depends = parseDependencies(`${field("Pre-Depends")},${field("Depends")}`);
  const required = depends.flatMap((alternatives) => (alternatives.length === 1 ? alternatives : []));
  return {
    name,
    plainName: field("Package"),
    architecture: name.split(":")[1] ?? "",
    version: field("Version"),
    depends,
    constraints: required.filter(({ operator }) => operator !== ""),
    provides: parseDependencies(field("Provides")).flatMap((entry) => entry.map((each) => each.name)),
    isMultiArchSame: field("Multi-Arch") === "same",
    isEssential: ["Essential", "Protected", "Important"].some((key) => field(key) === "yes"),
    isPhased: field("Phased-Update-Percentage") !== "",
  };
}

/** Reads `apt-cache policy`. */
export function parseOffers(output: string): Map<string, AptOffer> {
  const offers = new Map<string, AptOffer>();
  for (const [, name = "", body = ""] of output.matchAll(/^(\S+):\n((?: .*\n)*)/gm)) {
    const candidate = /^ {2}Candidate: ([^\s(]+)/m.exec(body)?.[1];
    const rows = [...body.matchAll(/^ (?:\*{3}| {3}) (\S+) (-?\d+)/gm)];
    const versions = rows.map(([, version = "", priority]) => ({ version, priority: Number(priority) }));
    offers.set(name, { candidate, versions });
  }
  return offers;
}

const INSTALLED_FIELDS = [
  "Package",
  "Status",
  "Version",
  "Architecture",
  "Multi-Arch",
  "Essential",
  "Protected",
  "Pre-Depends",
  "Depends",
  "Provides",
];

export async function installedRecords(native: string): Promise<Map<string, PackageRecord>> {
  const format = INSTALLED_FIELDS.map((field) => `${field}: \${${field}}\n`).join("");
  const paragraphs = (await run(["dpkg-query", "--show", `--showformat=${format}\n`])).split("\n\n");
  const present = paragraphs.filter((each) => !/^$|not-installed$|config-files$/.test(fieldOf(each, "Status")));
  const records = present.map((paragraph) => parseRecord(paragraph, native));
  return new Map(records.map((record) => [record.name, record]));
}

async function aptCache(command: string, names: readonly string[]): Promise<string> {
  const finished = await tryRun(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", command, "--", ...names]);
  if (finished.code === 0 || finished.stderr.includes("No packages found")) return finished.stdout;
  throw await managerError("apt-cache", finished);
}

/**
 * A cache of what apt's lists say, which lasts for one transaction. apt-cache also answers for similar names, such as
 * that of another architecture, so each answer is filed under the name that it gives.
 */
export class Catalogue {
  readonly #native: string;
  readonly #offers = new Map<string, AptOffer>();
  readonly #records = new Map<string, PackageRecord[]>();

  constructor(native: string) {
    this.#native = native;
  }

  /** Reads these packages into the cache. Asking for many names at once is quicker than asking for each. */
  async load(names: readonly string[]): Promise<void> {
    const fresh = names.filter((name) => !this.#records.has(name));
    if (fresh.length === 0) return;
    const offers = parseOffers(await aptCache("policy", fresh));
    for (const [name, offer] of offers) this.#offers.set(name, offer);

    const real = fresh.filter((name) => offers.get(name)?.versions.length);
    const paragraphs = real.length > 0 ? (await aptCache("show", real)).split("\n\n") : [];
    const records = paragraphs.map((paragraph) => parseRecord(paragraph, this.#native));
    for (const name of fresh) {
      const own = records.filter((record) => record.name === name);
      this.#records.set(name, own);
    }
  }

  /** The offer has no versions if no package has exactly this name. */
  async offerOf(name: string): Promise<AptOffer> {
    await this.load([name]);
    return this.#offers.get(name) ?? { candidate: undefined, versions: [] };
  }

  async recordOf(name: string, version: string | undefined): Promise<PackageRecord | undefined> {
    await this.load([name]);
    return this.#records.get(name)?.find((record) => record.version === version);
  }

  /** Lists the versions that apt may install, the best first: its own choice, then older ones, then newer ones. */
  async choicesOf(name: string): Promise<PackageRecord[]> {
    const { candidate, versions } = await this.offerOf(name);
    const allowed = versions.filter(({ priority }) => priority > 0).map(({ version }) => version);
    const position = Math.max(0, allowed.indexOf(candidate ?? ""));
    const ordered = [...allowed.slice(position), ...allowed.slice(0, position).reverse()];
    const records = this.#records.get(name) ?? [];
    return ordered.flatMap((version) => records.find((record) => record.version === version) ?? []);
  }

  /** Lists the packages whose candidates provide a name. */
  async providersOf(name: string): Promise<string[]> {
    const output = await aptCache("showpkg", [name]);
    const rows = /^Reverse Provides:[^\n]*\n(.*)/ms.exec(output)?.[1] ?? "";
    const providers = [...rows.matchAll(/^(\S+) (\S+) \(/gm)];
    await this.load(providers.map(([, provider = ""]) => provider));
    const current = providers.filter(([, provider = "", version]) => this.#offers.get(provider)?.candidate === version);
    return [...new Set(current.map(([, provider = ""]) => provider))].sort();
  }

  /** Lists the names that a package has for foreign architectures. The plain name must have been loaded before. */
  foreignCopiesOf(name: string): string[] {
    return [...this.#offers].flatMap(([other, { candidate }]) =>
      candidate && other.startsWith(`${name}:`) ? other : [],
    );
  }
}

/** Returns the names of `roots`, and of the installed packages that those depend on, however indirectly. */
export function dependencyClosure(
  roots: readonly PackageRecord[],
  installed: ReadonlyMap<string, PackageRecord>,
): Set<string> {
  const reached = new Set(roots);
  // A Set's iterator also visits what is added meanwhile.
  for (const { depends } of reached) {
    const needed = new Set(depends.flat().map(({ name }) => name));
    for (const record of installed.values()) {
      const names = [record.plainName, ...record.provides];
      if (names.some((name) => needed.has(name))) reached.add(record);
    }
  }
  return new Set([...reached].map(({ name }) => name));
}
