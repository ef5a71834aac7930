import { conditionFalse, conditionTrue, conditionUnknown, type Verdict } from "../../../../../libs/api/conditions.js";
import type { MemberContext } from "../steps/settings.js";
import { join } from "./join.js";
import { disband, leave } from "./leave.js";
import { upgrade } from "./upgrade.js";
import type { Procedures } from "./work.js";

function membership({ facts, member }: MemberContext): Verdict {
  const { hasBeenNode, node, isNodeReady, peerUrl, etcd } = member;
  if (hasBeenNode && facts.view === undefined) {
    return conditionUnknown("ControlPlaneSilent", "no agent of the control plane can see its Node");
  }
  if (node === undefined) {
    return hasBeenNode
      ? conditionFalse("NodeGone", "its Node has been deleted")
      : conditionFalse("Joining", "it is joining the cluster");
  }
  // This comes first, because a pod network of the user's own may not start before the cloud controller has run.
  if (node.uninitialized) {
    return conditionFalse("CloudControllerPending", "its Node waits for the cloud controller to initialise it");
  }
  if (!isNodeReady) return conditionFalse("NodeNotReady", "its Node is not Ready");
  if (peerUrl === "" || etcd?.healthy) return conditionTrue("Joined");
  return conditionFalse("ComponentsUnhealthy", "its etcd member or its API server does not answer");
}

/** Kubernetes clusters that kubeadm sets up. */
export const kubeadm: Procedures = { join, upgrade, leave, disband, membership };
