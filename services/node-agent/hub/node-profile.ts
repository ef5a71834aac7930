import type { Host, InfrastructureSpec, ProjectSpec } from "../../../libs/api/index.js";
import { HostProfileSpec, type MachineSpec, Presence, Swap } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Declared } from "../../../libs/profiles/merge.js";

export type NodeSpec = Pick<MachineSpec, "versions" | "roles">;

/** What a node's own profiles are made from. `address` is empty, and `infrastructure` may be unset, in a plan. */
export type NodeFacts = NodeSpec &
  Readonly<{
    host: Whole<Host>;
    address: string;
    infrastructure: InfrastructureSpec | undefined;
    project: ProjectSpec | undefined;
  }>;

/** What a machine of a Kubernetes cluster needs, as one more profile. The runtime and swap are left to a profile that has them. */
export function nodeProfile({ versions }: NodeSpec, others: readonly Declared[]): Declared[] {
  if (versions === undefined) return [];
  const slot = (version = "") => ({ state: Presence.PRESENT, version });
  const isDeclared = (part: (spec: HostProfileSpec) => unknown): boolean => others.some(({ spec }) => part(spec));
  const spec = HostProfileSpec.fromPartial({
    sysctls: { "net.ipv4.ip_forward": "1" },
    software: {
      // Until it has joined, a node's kubeadm follows the control plane, also back down.
      kubeadm: { ...slot(versions.kubeadm), allowDowngrade: true },
      kubelet: slot(versions.kubelet),
      kubectl: slot(versions.kubelet),
      containerRuntime: isDeclared(({ software, packages }) => software?.containerRuntime ?? packages.containerd)
        ? undefined
        : slot(),
      swap: isDeclared(({ swap, software }) => swap || software?.swap) ? Swap.UNSPECIFIED : Swap.DISABLED,
    },
  });
  return [{ owner: "of its cluster", spec }];
}
