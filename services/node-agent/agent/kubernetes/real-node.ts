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
import type { NodeStep } from "./step.js";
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

type ActionHandler = Readonly<{
  run: NodeStep;
  /** An exclusive step runs kubeadm or changes the node's files, so only one of them runs at a time. */
  isExclusive: boolean;
}>;

const exclusive = (run: NodeStep): ActionHandler => ({ run, isExclusive: true });
const concurrent = (run: NodeStep): ActionHandler => ({ run, isExclusive: false });

const removeMember: NodeStep = async ({ places, operation, signal }) => {
  const etcd = await etcdAt(places);
  await etcd.remove(operation.peerUrl, signal);
};

/** The step for every action. An action that is added to the API does not compile until it has a row here. */
const HANDLERS: Readonly<Record<NodeAction, ActionHandler | undefined>> = {
  [NodeAction.UNSPECIFIED]: undefined,
  [NodeAction.INIT]: exclusive(init),
  [NodeAction.JOIN]: exclusive(joinCluster),
  [NodeAction.UPGRADE]: exclusive(upgrade),
  [NodeAction.UPGRADE_OBJECTS]: exclusive(upgradeClusterObjects),
  [NodeAction.RECONFIGURE]: exclusive(reconfigure),
  [NodeAction.RENEW]: exclusive(renew),
  [NodeAction.RAISE_ETCD_QUOTA]: exclusive(raiseEtcdQuota),
  [NodeAction.REFRESH_ADDONS]: exclusive(refreshAddons),
  [NodeAction.RESET]: exclusive(reset),
  [NodeAction.RELEASE]: exclusive(release),
  [NodeAction.CHECK]: concurrent(checkPackages),
  [NodeAction.PULL_IMAGES]: concurrent(pullImages),
  [NodeAction.INVITE]: concurrent(invite),
  [NodeAction.SETTLE]: concurrent(settle),
  [NodeAction.DRAIN]: concurrent(drain),
  [NodeAction.UNCORDON]: concurrent(uncordon),
  [NodeAction.DELETE_NODE]: concurrent(deleteNode),
  [NodeAction.ADD_MEMBER]: concurrent(addMember),
  [NodeAction.REMOVE_MEMBER]: concurrent(removeMember),
  [NodeAction.RECOVER_ETCD]: concurrent(recoverEtcd),
  [NodeAction.APPROVE_SERVING_REQUESTS]: concurrent(approveServingRequests),
  [NodeAction.DESCRIBE]: concurrent(describe),
  [NodeAction.FIND_EDITS]: concurrent(findEdits),
  [NodeAction.HAND_OVER]: concurrent(handOver),
  [NodeAction.APPLY_ADDONS]: concurrent(applyAddons),
  [NodeAction.ISSUE_KUBECONFIG]: concurrent(issueKubeconfig),
  [NodeAction.SNAPSHOT]: concurrent(snapshot),
  [NodeAction.RESTORE]: concurrent(restore),
};

/** Makes the node of a real host, which it manages with kubeadm and through the APIs of Kubernetes and etcd. */
export function realNode(places: NodePlaces, system: HostSystem, folder: StateFolder): KubernetesNode {
  const observer = new NodeObserver(places, system, folder);
  const oneAtATime = new Limiter(1);
  return {
    status: () => observer.status(),
    onChange: (listener, signal) => void observer.follow(listener, signal),
    async run({ node: given = NodeOperation.create(), volumeDetachTimeout }, input, signal, withHub) {
      const { container } = await system.facts();
      const operation = container ? fitToContainer(given) : given;
      // A newer hub may send an action that this agent does not know.
      const handler = HANDLERS[operation.action];
      if (handler === undefined) throw new Error("this agent is too old for the operation; upgrade it");

      const volumesWithinMs = durationMs(volumeDetachTimeout) || Number.POSITIVE_INFINITY;
      const { state = HostProfileSpec.create(), proxyEnvironment = {} } = (await folder.assignment()) ?? {};
      const context = {
        places,
        system,
        folder,
        state,
        operation,
        input,
        proxyEnvironment,
        volumesWithinMs,
        signal,
        withHub,
      };
      const runStep = (): Promise<unknown> => handler.run(context);
      const output = handler.isExclusive
        ? await oneAtATime.run(() => observer.whileChanging(runStep))
        : await runStep();

      // The status is read again, so that the planner does not base its next step on the state before this one.
      await observer.refreshAll();
      return typeof output === "string" ? output : "";
    },
  };
}
