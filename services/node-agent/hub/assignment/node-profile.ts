// Derives the packages, repositories and kernel settings that a Kubernetes node needs.
import type { NodeVersions, Package, PackageSlot, Repository } from "../../../../libs/api/index.js";
import { HostProfileSpec, Presence, Swap } from "../../../../libs/api/index.js";
import type { OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import {
  kubernetesRepository,
  minorName,
  packagesUrl,
  repositoryName,
} from "../../../../libs/model/kubernetes/package-sources.js";
import { minorOf } from "../../../../libs/model/kubernetes/versions.js";
import { packagesPath } from "../mirror/paths.js";
import type { NodeFacts } from "./node-facts.js";
import { runtimeOf } from "./node-runtime.js";

/** Points a repository at the hub's mirror for a host with no route out. The host still checks the upstream's key. */
function asReachedBy({ host, project }: NodeFacts, repository: Repository): Repository {
  const hubMirror = host.status.facts?.hubMirror;
  const upstream = packagesUrl(project?.kubernetes?.packages ?? {});
  if (!hubMirror || upstream.startsWith("file:")) return repository;
  const move = (url: string): string =>
    url && hubMirror + packagesPath(host.metadata.project, upstream) + url.slice(upstream.length);
  return { ...repository, url: move(repository.url), keyUrl: move(repository.keyUrl) };
}

/**
 * A node may need two repositories, as kubeadm is ahead of the kubelet during an upgrade and on a worker that joins a
 * newer control plane.
 */
function repositoriesOf(
  node: NodeFacts,
  versions: NodeVersions,
  others: readonly OwnedProfile[],
): Record<string, Repository> {
  const { host, project, infrastructure } = node;
  if (infrastructure?.unmanaged.includes("repository")) return {};
  const format = host.status.facts?.osFamily === "rhel" ? "rpm" : "deb";
  const declared = others.flatMap(({ spec }) => Object.entries(spec.repositories));
  const entries = [versions.kubeadm, versions.kubelet].flatMap((version) => {
    const own = repositoryName(version);
    if (declared.some(([name, { url }]) => name === own || url.includes(`/v${minorName(version)}/${format}`)))
      return [];
    const repository = kubernetesRepository(project?.kubernetes?.packages ?? {}, version, format);
    return [[own, asReachedBy(node, repository)] as const];
  });
  return Object.fromEntries(entries);
}

/** Returns the packages that kubeadm needs and does not depend on, unless `others` declare them. */
function extraPackagesOf(
  { host }: NodeFacts,
  versions: NodeVersions,
  others: readonly OwnedProfile[],
): Record<string, Partial<Package>> {
  const isRhel = host.status.facts?.osFamily === "rhel";
  const checksForConntrack = minorOf(versions.kubeadm) < minorOf("1.32.0");
  const name = isRhel ? "conntrack-tools" : "conntrack";
  const isDeclared = others.some(({ spec }) => Object.hasOwn(spec.packages, name));
  return checksForConntrack && !isDeclared ? { [name]: { state: Presence.PRESENT } } : {};
}

/** Returns what a Kubernetes node needs, as a profile. If one of `others` declares swap, that is left as declared. */
export function nodeProfile(node: NodeFacts, others: readonly OwnedProfile[]): OwnedProfile[] {
  const { versions, infrastructure } = node;
  if (versions === undefined) return [];
  // kubeadm's instructions tell administrators to hold these packages, so an adopted node comes with such holds.
  const pinned = (version: string): Partial<PackageSlot> => ({ state: Presence.PRESENT, version, overrideHold: true });
  const runtime = runtimeOf(node, others);
  const hasIPv6Pods = infrastructure?.network?.pods.some((range) => range.includes(":"));
  const forwarding = { "net.ipv4.ip_forward": "1", ...(hasIPv6Pods && { "net.ipv6.conf.all.forwarding": "1" }) };
  const isUnmanaged = (part: string): boolean => infrastructure?.unmanaged.includes(part) ?? false;
  const ownsBridge = infrastructure?.network?.podNetwork !== "own";
  // A node that someone else prepared may rely on swap, and a container cannot turn off the swap of its machine.
  const leavesSwap =
    isUnmanaged("containerRuntime") ||
    node.host.status.facts?.container ||
    others.some(({ spec }) => spec.swap || spec.software?.swap);
  const bridgeModules = ownsBridge ? ["br_netfilter"] : [];
  const spec = HostProfileSpec.fromPartial({
    repositories: { ...runtime.repositories, ...repositoriesOf(node, versions, others) },
    packages: extraPackagesOf(node, versions, others),
    files: runtime.files,
    modules: isUnmanaged("containerRuntime") ? bridgeModules : ["br_netfilter", "overlay"],
    sysctls: isUnmanaged("containerRuntime") && !ownsBridge ? {} : forwarding,
    software: {
      // Until a node has joined, its kubeadm follows the control plane's version, even downwards.
      kubeadm: { ...pinned(versions.kubeadm), allowDowngrade: true },
      kubelet: pinned(versions.kubelet),
      kubectl: isUnmanaged("repository") ? undefined : { ...pinned(versions.kubelet), allowDowngrade: true },
      containerRuntime: runtime.slot,
      swap: leavesSwap ? Swap.UNSPECIFIED : Swap.DISABLED,
    },
  });
  return [{ owner: "of its cluster", spec }];
}
