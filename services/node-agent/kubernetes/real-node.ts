import { NodeAction, NodeOperation } from "../../../libs/api/index.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { applyAddons } from "./addons.js";
import { restore, snapshot } from "./backups/steps.js";
import { issueKubeconfig } from "./kubeconfig.js";
import type { KubernetesNode } from "./node.js";
import { apiServerAt, etcdAt, type NodePlaces } from "./places.js";
import type { Step } from "./step.js";

const STEPS: Partial<Record<NodeAction, Step>> = {
  [NodeAction.DRAIN]: async ({ places, operation, volumesWithinMs, signal }) =>
    (await apiServerAt(places)).drain(operation.node, volumesWithinMs, signal),
  [NodeAction.UNCORDON]: async ({ places, operation, signal }) =>
    (await apiServerAt(places)).setCordon(operation.node, false, signal),
  [NodeAction.DELETE_NODE]: async ({ places, operation, signal }) =>
    (await apiServerAt(places)).deleteNode(operation.node, signal),
  [NodeAction.ADD_MEMBER]: async ({ places, operation, signal }) =>
    (await etcdAt(places)).addLearner(operation.peerUrl, signal),
  [NodeAction.REMOVE_MEMBER]: async ({ places, operation, signal }) =>
    (await etcdAt(places)).remove(operation.peerUrl, signal),
  [NodeAction.APPLY_ADDONS]: applyAddons,
  [NodeAction.ISSUE_KUBECONFIG]: issueKubeconfig,
  [NodeAction.SNAPSHOT]: snapshot,
  [NodeAction.RESTORE]: restore,
};

export function realNode(places: NodePlaces): KubernetesNode {
  return {
    status: async () => undefined,
    onChange: () => undefined,
    async run({ node: operation = NodeOperation.create(), volumeDetachTimeout }, input, signal) {
      const step = STEPS[operation.action];
      if (step === undefined) throw new Error("this agent is too old for the operation; upgrade it");
      const volumesWithinMs = durationMs(volumeDetachTimeout) || Number.POSITIVE_INFINITY;
      const output = await step({ places, operation, input, proxyEnvironment: {}, volumesWithinMs, signal });
      return typeof output === "string" ? output : "";
    },
  };
}
