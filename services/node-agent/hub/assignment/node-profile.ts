import type { NodeVersions, Package, PackageSlot, Repository } from "../../../../libs/api/index.js";
import { HostProfileSpec, Presence, Swap } from "../../../../libs/api/index.js";
import {
  kubernetesRepository,
  minorName,
  packagesUrl,
  repositoryName,
} from "../../../../libs/model/kubernetes/package-sources.js";
import { minorOf } from "../../../../libs/model/kubernetes/versions.js";
import type { Declared } from "../../../../libs/model/profile/merge.js";
import { packagesPath } from "../mirror/paths.js";
import type { NodeFacts } from "./node-facts.js";
import { runtimeOf } from "./node-runtime.js";

/** A host with no route out asks the hub's mirror. The key that it accepts stays that of the upstream. */
function asReachedBy({ host, project }: NodeFacts, repository: Repository): Repository {
  const hubMirror = host.status.facts?.hubMirror;
  const upstream = packagesUrl(project?.kubernetes?.packages ?? {});
  if (!hubMirror || upstream.startsWith("file:")) return repository;
  const move = (url: string): string =>
    url && hubMirror + packagesPath(host.metadata.project, upstream) + url.slice(upstream.length);
  return { ...repository, url: move(repository.url), keyUrl: move(repository.keyUrl) };
}

/** kubeadm is ahead of the kubelet in the middle of an upgrade, and on a worker that joins a newer control plane. */
function repositoriesOf(
  node: NodeFacts,
  versions: NodeVersions,
  others: readonly Declared[],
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

/** What kubeadm needs, and no package of upstream's brings along. It yields to `others`. */
function helpersOf(
  { host }: NodeFacts,
  versions: NodeVersions,
  others: readonly Declared[],
): Record<string, Partial<Package>> {
  const isRhel = host.status.facts?.osFamily === "rhel";
  const checksForConntrack = minorOf(versions.kubeadm) < minorOf("1.32.0");
  const name = isRhel ? "conntrack-tools" : "conntrack";
  const isDeclared = others.some(({ spec }) => Object.hasOwn(spec.packages, name));
  return checksForConntrack && !isDeclared ? { [name]: { state: Presence.PRESENT } } : {};
}

/** What a machine of a Kubernetes cluster needs, as one more profile. Swap is left to a profile that has it. */
export function nodeProfile(node: NodeFacts, others: readonly Declared[]): Declared[] {
  const { versions, infrastructure } = node;
  if (versions === undefined) return [];
  // kubeadm's instructions have administrators hold these three, so an adopted node comes with such holds.
  const pinned = (version: string): Partial<PackageSlot> => ({ state: Presence.PRESENT, version, overrideHold: true });
  const runtime = runtimeOf(node, others);
  const hasIPv6Pods = infrastructure?.network?.pods.some((range) => range.includes(":"));
  const forwarding = { "net.ipv4.ip_forward": "1", ...(hasIPv6Pods && { "net.ipv6.conf.all.forwarding": "1" }) };
  const leaves = (part: string): boolean => infrastructure?.unmanaged.includes(part) ?? false;
  const ownsBridge = infrastructure?.network?.podNetwork !== "own";
  // A node that someone else has prepared may be running with swap, and a container's swap is its machine's.
  const leavesSwap =
    leaves("containerRuntime") ||
    node.host.status.facts?.container ||
    others.some(({ spec }) => spec.swap || spec.software?.swap);
  const spec = HostProfileSpec.fromPartial({
    repositories: { ...runtime.repositories, ...repositoriesOf(node, versions, others) },
    packages: helpersOf(node, versions, others),
    files: runtime.files,
    modules: leaves("containerRuntime") ? (ownsBridge ? ["br_netfilter"] : []) : ["br_netfilter", "overlay"],
    sysctls: leaves("containerRuntime") && !ownsBridge ? {} : forwarding,
    software: {
      // Until it has joined, a node's kubeadm follows the control plane, also back down.
      kubeadm: { ...pinned(versions.kubeadm), allowDowngrade: true },
      kubelet: pinned(versions.kubelet),
      kubectl: leaves("repository") ? undefined : { ...pinned(versions.kubelet), allowDowngrade: true },
      containerRuntime: runtime.slot,
      swap: leavesSwap ? Swap.UNSPECIFIED : Swap.DISABLED,
    },
  });
  return [{ owner: "of its cluster", spec }];
}
