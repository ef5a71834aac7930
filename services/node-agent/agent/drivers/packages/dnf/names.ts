// Finds the packages that declared names stand for. Given a name, dnf itself would also accept a package whose name
// differs in case, one whose version is the end of that name, or one that obsoletes the package that was asked for.
import { tryRun } from "../../../../../../libs/base/programs.js";
import { listSome } from "../../../../../../libs/base/text.js";
import type { PackageRequest } from "../../host/installed-packages.js";
import { missingVersion } from "../../host/package-manager.js";
import type { ResolvedName } from "../../host/package-transaction.js";
import { satisfies } from "../../host/package-versions.js";
import { type DnfVersion, withKubernetes } from "./commands.js";
import type { DnfLists } from "./lists.js";
import { argumentOf, exactArgument, keyOf, keyOfDeclared, parseRpms, RPM_QUERY, type Rpm } from "./rpms.js";

/** Returns the distinct names of these packages, without the 32-bit copies, which provide the same names. */
function nativeNames(rpms: readonly Rpm[]): string[] {
  return [...new Set(rpms.filter((rpm) => keyOf(rpm) === rpm.name).map(({ name }) => name))].sort();
}

async function installedProviders(name: string): Promise<string[]> {
  // rpm exits with 1 if there is none, so its exit code is ignored.
  const { stdout } = await tryRun([...RPM_QUERY, "--whatprovides", "--", name]);
  return nativeNames(parseRpms(stdout));
}

/**
 * A package that both obsoletes and provides a name is that package renamed, even if a repository still has the old
 * one.
 */
async function isRenamed(name: string, providers: readonly string[]): Promise<boolean> {
  const { stdout } = await tryRun(["rpm", "--query", "--queryformat=[%{OBSOLETENAME}\n]", "--", ...providers]);
  return stdout.split("\n").includes(name);
}

export async function resolveName(
  version: DnfVersion,
  lists: DnfLists,
  declared: string,
  isInstalled: (key: string) => boolean,
): Promise<ResolvedName> {
  const name = keyOfDeclared(declared);
  const providers = isInstalled(name) ? [] : await installedProviders(name);
  if (providers.length === 0 || (await isRenamed(name, providers))) return { name, providers };
  const offered = await lists.query([withKubernetes(version), argumentOf(name)]);
  return { name, providers: offered.some((rpm) => keyOf(rpm) === name) ? [] : providers };
}

async function onlyProviderOf(version: DnfVersion, lists: DnfLists, name: string): Promise<Rpm> {
  const found = await lists.query([withKubernetes(version), `--whatprovides=${name}`]);
  const providers = nativeNames(found);
  if (providers.length > 1) {
    throw new Error(
      `no package is named ${name}, and several provide it: ${listSome(providers)}; declare one of those`,
    );
  }
  const provider = found.find((rpm) => keyOf(rpm) === providers[0]);
  if (provider === undefined) {
    throw new Error(
      `this host's repositories have no package ${argumentOf(name)}; check the name, or add its repository`,
    );
  }
  return provider;
}

/** Resolves to arguments for `dnf install` that can each mean only one package. */
export async function installArguments(
  version: DnfVersion,
  lists: DnfLists,
  requests: readonly PackageRequest[],
): Promise<string[]> {
  if (requests.length === 0) return [];
  const offered = await lists.query([withKubernetes(version), ...requests.map(({ name }) => argumentOf(name))]);
  const words: string[] = [];
  for (const { name, version: wanted } of requests) {
    const candidates = offered.filter((rpm) => keyOf(rpm) === name);
    if (wanted === "") {
      // The version is left to dnf, which knows the repositories' priorities.
      const rpm = candidates[0] ?? (await onlyProviderOf(version, lists, name));
      words.push(`${rpm.name}.${rpm.arch}`);
      continue;
    }
    const versions = candidates.map((candidate) => candidate.version);
    const rpm = candidates.find((candidate) => satisfies(candidate.version, wanted));
    if (rpm === undefined) throw missingVersion(wanted, versions);
    words.push(exactArgument(rpm));
  }
  return words;
}
