import type {
  File,
  Host,
  InfrastructureSpec,
  NodeVersions,
  PackageSlot,
  ProjectSpec,
  Repository,
  ServiceSlot,
} from "../../../../libs/api/index.js";
import { HostProfileSpec, type MachineSpec, Presence, Swap } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { kubernetesRepository, minorName, repositoryName } from "../../../../libs/kubernetes/package-sources.js";
import { type Declared, mergeDeclared } from "../../../../libs/profiles/merge.js";
import { SERVICE_SLOTS } from "../../../../libs/profiles/slots.js";
import { containerdConfig, sandboxImage } from "./containerd-config.js";

export type NodeSpec = Pick<MachineSpec, "versions" | "roles">;

/** What a node's own profiles are made from. `address` is empty, and `infrastructure` may be unset, in a plan. */
export type NodeFacts = NodeSpec &
  Readonly<{
    host: Whole<Host>;
    address: string;
    infrastructure: InfrastructureSpec | undefined;
    project: ProjectSpec | undefined;
  }>;

/** kubeadm is ahead of the kubelet in the middle of an upgrade, and on a worker that joins a newer control plane. */
function repositoriesOf(
  { host, project, infrastructure }: NodeFacts,
  versions: NodeVersions,
  others: readonly Declared[],
): Record<string, Repository> {
  if (infrastructure?.unmanaged.includes("repository")) return {};
  const format = host.status.facts?.osFamily === "rhel" ? "rpm" : "deb";
  const declared = others.flatMap(({ spec }) => Object.entries(spec.repositories));
  const entries = [versions.kubeadm, versions.kubelet].flatMap((version) => {
    const own = repositoryName(version);
    if (declared.some(([name, { url }]) => name === own || url.includes(`/v${minorName(version)}/${format}`)))
      return [];
    return [[own, kubernetesRepository(project?.kubernetes?.packages ?? {}, version, format)] as const];
  });
  return Object.fromEntries(entries);
}

/** What a profile says of the runtime stands. oakum adds the package and the configuration where none does. */
function runtimeOf(
  { infrastructure }: NodeFacts,
  versions: NodeVersions,
  others: readonly Declared[],
): Readonly<{ slot?: Partial<ServiceSlot>; files?: Record<string, Partial<File>> }> {
  if (infrastructure?.unmanaged.includes("containerRuntime")) return {};
  const { path, check, mode, unit } = SERVICE_SLOTS.containerRuntime;
  const { packages, files, software } = mergeDeclared(others).state;
  const declared = software?.containerRuntime ?? packages["containerd.io"] ?? packages.containerd;
  const slot = declared ? {} : { slot: { state: Presence.PRESENT } };
  if (declared?.state === Presence.ABSENT || files[path]) return slot;
  // It follows the kubelet and not kubeadm, so that an upgrade restarts containerd while the node is drained.
  const content = containerdConfig(sandboxImage(infrastructure?.imageRepository ?? "", versions.kubelet));
  return { ...slot, files: { [path]: { state: Presence.PRESENT, content, mode, check: [...check], restart: [unit] } } };
}

/** What a machine of a Kubernetes cluster needs, as one more profile. Swap is left to a profile that has it. */
export function nodeProfile(node: NodeFacts, others: readonly Declared[]): Declared[] {
  const { versions, infrastructure } = node;
  if (versions === undefined) return [];
  // kubeadm's instructions have administrators hold these three, so an adopted node comes with such holds.
  const pinned = (version: string): Partial<PackageSlot> => ({ state: Presence.PRESENT, version, overrideHold: true });
  const { slot, files } = runtimeOf(node, versions, others);
  const hasIPv6Pods = infrastructure?.network?.pods.some((range) => range.includes(":"));
  const forwarding = { "net.ipv4.ip_forward": "1", ...(hasIPv6Pods && { "net.ipv6.conf.all.forwarding": "1" }) };
  const leaves = (part: string): boolean => infrastructure?.unmanaged.includes(part) ?? false;
  const ownsBridge = infrastructure?.network?.podNetwork !== "own";
  // A node that someone else has prepared may be running with swap.
  const leavesSwap = leaves("containerRuntime") || others.some(({ spec }) => spec.swap || spec.software?.swap);
  const spec = HostProfileSpec.fromPartial({
    repositories: repositoriesOf(node, versions, others),
    files,
    modules: leaves("containerRuntime") ? (ownsBridge ? ["br_netfilter"] : []) : ["br_netfilter", "overlay"],
    sysctls: leaves("containerRuntime") && !ownsBridge ? {} : forwarding,
    software: {
      // Until it has joined, a node's kubeadm follows the control plane, also back down.
      kubeadm: { ...pinned(versions.kubeadm), allowDowngrade: true },
      kubelet: pinned(versions.kubelet),
      kubectl: leaves("repository") ? undefined : pinned(versions.kubelet),
      containerRuntime: slot,
      swap: leavesSwap ? Swap.UNSPECIFIED : Swap.DISABLED,
    },
  });
  return [{ owner: "of its cluster", spec }];
}
