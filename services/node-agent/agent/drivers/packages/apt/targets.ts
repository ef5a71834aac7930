import { run } from "../../../../../../libs/base/programs.js";
import { listSome } from "../../../../../../libs/base/text.js";
import type { PackageRequest } from "../../host/installed-packages.js";
import { missingVersion } from "../../host/package-manager.js";
import type { PackageTransaction } from "../../host/package-transaction.js";
import { satisfies } from "../../host/package-versions.js";
import type { Catalogue } from "./records.js";

const MAX_PROVIDERS_SHOWN = 12;

async function isForeignArchitectureEnabled(architecture: string): Promise<boolean> {
  const output = await run(["dpkg", "--print-foreign-architectures"]);
  return output.split("\n").includes(architecture);
}

/** Builds the error for a name that no package has or provides, with the most likely remedy. */
async function unknownPackage(name: string, catalogue: Catalogue): Promise<Error> {
  const architecture = name.split(":")[1];
  if (architecture && !(await isForeignArchitectureEnabled(architecture))) {
    return new Error(
      `this host does not have the architecture ${architecture}; correct the name, or run dpkg --add-architecture ${architecture} there`,
    );
  }
  const [foreign] = catalogue.foreignCopiesOf(name);
  if (foreign) return new Error(`this host's repositories have it only for another architecture; declare ${foreign}`);
  return new Error(`no repository has the package ${name}; correct the name, or add its repository`);
}

/** Chooses the package to install for a virtual one. There is none if another request already brings a provider. */
async function providerOf(
  { name, version }: PackageRequest,
  { install, remove, forbid }: PackageTransaction,
  catalogue: Catalogue,
): Promise<string | undefined> {
  const providers = await catalogue.providersOf(name);
  if (providers.length === 0) throw await unknownPackage(name, catalogue);
  if (version) throw new Error(`it is a virtual package, which has no versions; pin ${listSome(providers)} instead`);
  if (install.some((request) => providers.includes(request.name))) return undefined;

  const allowed = providers.filter((provider) => !remove.includes(provider) && !forbid.includes(provider));
  if (allowed.length === 1) return allowed[0];
  if (allowed.length === 0) throw new Error(`only ${listSome(providers)} provides it, which is declared absent`);
  throw new Error(
    `it is a virtual package that several provide; declare one of ${listSome(allowed, MAX_PROVIDERS_SHOWN)}`,
  );
}

/**
 * Finds the real packages that a transaction's `install` stands for, with full versions where they are pinned. Given a
 * name that it does not know, apt would guess: it takes `tool+` for `tool`, and `tool` for `tool:i386`.
 */
export async function targetsOf(transaction: PackageTransaction, catalogue: Catalogue): Promise<PackageRequest[]> {
  const targets: PackageRequest[] = [];
  for (const request of transaction.install) {
    const { name, version: wanted } = request;
    const offered = (await catalogue.offerOf(name)).versions.map(({ version }) => version);
    if (offered.length === 0) {
      const provider = await providerOf(request, transaction, catalogue);
      if (provider) targets.push({ name: provider, version: "" });
      continue;
    }
    const version = wanted && offered.find((each) => satisfies(each, wanted));
    if (version === undefined) throw missingVersion(wanted, offered);
    targets.push({ name, version });
  }
  return targets;
}
