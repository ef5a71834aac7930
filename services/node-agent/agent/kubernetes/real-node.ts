import { HostProfileSpec, NodeAction, NodeOperation } from "../../../../libs/api/index.js";
import { durationMs } from "../../../../libs/api/units.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import type { StateFolder } from "../state-folder.js";
import type { HostSystem } from "../system/host-system.js";
import { restore, snapshot } from "./backups/steps.js";
import { etcdAt, type NodePlaces } from "./clients/places.js";
import { describe, refreshAddons } from "./kubeadm/cluster-config.js";
import { upgradeClusterObjects } from "./kubeadm/cluster-objects.js";
import { fitToContainer } from "./kubeadm/in-container.js";
import type { KubernetesNode } from "./node.js";
import { NodeObserver } from "./status/node-status.js";
import type { Step } from "./step.js";
import { applyAddons } from "./steps/addons.js";
import { addMember, init, joinCluster } from "./steps/bring-up.js";
import { renew } from "./steps/certificates.js";
import { checkPackages } from "./steps/check-packages.js";
import { drain, uncordon } from "./steps/drain.js";
import { findEdits } from "./steps/find-edits.js";
import { deleteNode, invite, settle } from "./steps/invitation.js";
import { issueKubeconfig } from "./steps/kubeconfig.js";
import { handOver, release, reset } from "./steps/leave.js";
import { pullImages } from "./steps/pull-images.js";
import { raiseEtcdQuota } from "./steps/raise-etcd-quota.js";
import { reconfigure } from "./steps/reconfigure.js";
import { recoverEtcd } from "./steps/recover-etcd.js";
import { approveServingRequests } from "./steps/serving-requests.js";
import { upgrade } from "./steps/upgrade.js";

/** These run kubeadm or change the node's files, and so take turns. */
const CHANGES: Partial<Record<NodeAction, Step>> = {
  [NodeAction.INIT]: init,
  [NodeAction.JOIN]: joinCluster,
  [NodeAction.UPGRADE]: upgrade,
  [NodeAction.UPGRADE_OBJECTS]: upgradeClusterObjects,
  [NodeAction.RECONFIGURE]: reconfigure,
  [NodeAction.RENEW]: renew,
  [NodeAction.RAISE_ETCD_QUOTA]: raiseEtcdQuota,
  [NodeAction.REFRESH_ADDONS]: refreshAddons,
  [NodeAction.RESET]: reset,
  [NodeAction.RELEASE]: release,
};

const STEPS: Partial<Record<NodeAction, Step>> = {
  ...CHANGES,
  [NodeAction.CHECK]: checkPackages,
  [NodeAction.PULL_IMAGES]: pullImages,
  [NodeAction.INVITE]: invite,
  [NodeAction.SETTLE]: settle,
  [NodeAction.DRAIN]: drain,
  [NodeAction.UNCORDON]: uncordon,
  [NodeAction.DELETE_NODE]: deleteNode,
  [NodeAction.ADD_MEMBER]: addMember,
  [NodeAction.REMOVE_MEMBER]: async ({ places, operation, signal }) =>
    (await etcdAt(places)).remove(operation.peerUrl, signal),
  [NodeAction.RECOVER_ETCD]: recoverEtcd,
  [NodeAction.APPROVE_SERVING_REQUESTS]: approveServingRequests,
  [NodeAction.DESCRIBE]: describe,
  [NodeAction.FIND_EDITS]: findEdits,
  [NodeAction.HAND_OVER]: handOver,
  [NodeAction.APPLY_ADDONS]: applyAddons,
  [NodeAction.ISSUE_KUBECONFIG]: issueKubeconfig,
  [NodeAction.SNAPSHOT]: snapshot,
  [NodeAction.RESTORE]: restore,
};

export function realNode(places: NodePlaces, system: HostSystem, folder: StateFolder): KubernetesNode {
  const observer = new NodeObserver(places, system, folder);
  const turns = new Limiter(1);
  return {
    status: () => observer.status(),
    onChange: (listener, signal) => void observer.follow(listener, signal),
    async run({ node: given = NodeOperation.create(), volumeDetachTimeout }, input, signal, withHub) {
      const operation = (await system.facts()).container ? fitToContainer(given) : given;
      const step = STEPS[operation.action];
      if (step === undefined) throw new Error("this agent is too old for the operation; upgrade it");
      const volumesWithinMs = durationMs(volumeDetachTimeout) || Number.POSITIVE_INFINITY;
      const { state = HostProfileSpec.create(), proxyEnvironment = {} } = (await folder.assignment()) ?? {};
      const take = (): Promise<unknown> =>
        step({ places, system, folder, state, operation, input, proxyEnvironment, volumesWithinMs, signal, withHub });
      const output = await (operation.action in CHANGES ? turns.run(() => observer.whileChanging(take)) : take());
      // So that the planner does not decide its next step on what was before this one.
      await observer.lookAfresh();
      return typeof output === "string" ? output : "";
    },
  };
}
