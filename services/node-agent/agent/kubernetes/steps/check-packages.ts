// Checks that a node can get the packages of a Kubernetes version, before anything depends on that.
import { chmod, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { HostProfileSpec, Repository } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { withScratch } from "../../../../../libs/base/files.js";
import { forMinor, repositoryName } from "../../../../../libs/model/kubernetes/package-sources.js";
import { PACKAGE_SLOTS } from "../../../../../libs/model/profile/slots.js";
import type { ProxyEnvironment } from "../../drivers/host/installed-packages.js";
import { missingVersion, type Remote } from "../../drivers/host/package-manager.js";
import { satisfies } from "../../drivers/host/package-versions.js";
import { expiryOf, fetchKey, GET_NEW_KEY } from "../../drivers/packages/fetched-keys.js";
import type { HostSystem } from "../../system/host-system.js";
import type { StepContext } from "../step.js";

/** The part of a step's context that concerns the host's packages. */
export type SoftwareContext = Pick<StepContext, "operation" | "proxyEnvironment"> &
  Readonly<{ system: Pick<HostSystem, "packages" | "files" | "notes">; state: HostProfileSpec }>;

/**
 * Finds the repository that oakum has declared for the node's kubelet. There is none if that is left to someone else.
 */
export function ownRepository({ repositories, packages }: HostProfileSpec): Repository | undefined {
  const repository = repositories[repositoryName(packages.kubelet?.version ?? "")];
  return repository?.url.includes("/core:/stable:/") && repository.keyFile === "" ? repository : undefined;
}

/** dnf lists packages without looking at the key, so an expired key would otherwise show only at the installation. */
async function usableKey(remote: Remote, repository: Repository, proxy: ProxyEnvironment): Promise<string> {
  if (repository.key === "") return fetchKey(remote, repository, proxy);
  const expiry = expiryOf(Buffer.from(repository.key), Date.now());
  if (expiry?.expired) throw new Error(`cannot use ${repository.url}: ${expiry.message}; ${GET_NEW_KEY}`);
  return repository.key;
}

function offersOf(remote: Remote, repository: Repository, proxy: ProxyEnvironment): Promise<Map<string, string[]>> {
  return withScratch(async (folder) => {
    // apt reads the key as a user of its own.
    await chmod(folder, 0o755);
    const keyPath = join(folder, "key.asc");
    await writeFile(keyPath, await usableKey(remote, repository, proxy));
    return remote.offers(PACKAGE_SLOTS, { name: "check", repository, keyPath }, proxy).catch((error: unknown) => {
      throw new Error(`cannot read ${repository.url}: ${messageOf(error)}`, { cause: error });
    });
  });
}

/** Fails unless the packages of `operation.version` are available. It works in scratch folders, and changes nothing. */
export async function checkPackages({ operation, proxyEnvironment, system, state }: SoftwareContext): Promise<void> {
  const { version } = operation;
  const { remote } = system.packages;
  const own = ownRepository(state);
  if (remote === undefined) return;
  const repository = own && forMinor(own, version);
  const offers = await (repository
    ? offersOf(remote, repository, proxyEnvironment)
    : remote.offers(PACKAGE_SLOTS, undefined, proxyEnvironment));

  const installed = await system.packages.installed();
  for (const name of PACKAGE_SLOTS.filter((slot) => state.packages[slot])) {
    const offered = offers.get(name) ?? [];
    if ([...offered, installed.get(name)?.version ?? ""].some((each) => satisfies(each, version))) continue;
    const remedy = repository
      ? `choose another version, or add it to ${repository.url}`
      : "add the repository of its minor, as oakum leaves that to you here";
    throw new Error(`${name}: ${missingVersion(version, offered).message}; ${remedy}`);
  }
}
