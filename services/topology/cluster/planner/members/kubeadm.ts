import { fails, holds, unknown, type Verdict } from "../../../../../libs/api/conditions.js";
import type { MemberContext } from "../steps/settings.js";
import { join } from "./join.js";
import { disband, leave } from "./leave.js";
import { upgrade } from "./upgrade.js";
import type { Procedures } from "./work.js";

function membership({ facts, member }: MemberContext): Verdict {
  const { hasBeenNode, node, isNodeReady, peerUrl, etcd } = member;
  if (hasBeenNode && facts.view === undefined) {
    return unknown("ControlPlaneSilent", "no agent of the control plane can see its Node");
  }
  if (node === undefined) {
    return hasBeenNode ? fails("NodeGone", "its Node has been deleted") : fails("Joining", "it is joining the cluster");
  }
  if (!isNodeReady) return fails("NodeNotReady", "its Node is not Ready");
  if (peerUrl === "" || etcd?.healthy) return holds("Joined");
  return fails("ComponentsUnhealthy", "its etcd member or its API server does not answer");
}

/** Kubernetes clusters that kubeadm sets up. */
export const kubeadm: Procedures = { join, upgrade, leave, disband, membership };
