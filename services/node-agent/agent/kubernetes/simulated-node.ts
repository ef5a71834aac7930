import { deepEqual } from "fast-equals";
import { type ClusterView, KubernetesStatus, NodeAction, NodeOperation } from "../../../../libs/api/index.js";
import { durationMs } from "../../../../libs/api/units.js";
import { untilAborted } from "../../../../libs/base/waiting.js";
import { UNFINISHED } from "../../../../libs/model/kubernetes/unfinished.js";
import type { SimulatedSurroundings } from "../../../../libs/simulator/shared-cluster.js";
import type { HostSystem } from "../system/host-system.js";
import { transferSimulated } from "./backups/simulated.js";
import type { KubernetesNode } from "./node.js";

/** Makes a node of a simulated cluster. Its kubeadm and kubelet have the versions of its simulated host's packages. */
export function simulatedNode(
  name: string,
  { packages }: HostSystem,
  { cluster, faults }: SimulatedSurroundings,
): KubernetesNode {
  const { model } = cluster;
  const versionOf = async (program: string): Promise<string> =>
    (await packages.installed()).get(program)?.version ?? "";
  let joined: boolean = false;
  let lastView: ClusterView | undefined;
  const cordonedAtMs = new Map<string, number>();

  /** Simulates a pod that cannot be evicted. It throws until the drain's time is up, and then names that pod. */
  function blockedDrain({ node, drainId, drainTimeout }: NodeOperation): string {
    const cause = "the pod default/guarded cannot be evicted: the disruption budget guarded allows none";
    const key = `${node} ${drainId}`;
    const sinceMs = cordonedAtMs.get(key) ?? Date.now();
    cordonedAtMs.set(key, sinceMs);
    const timeoutMs = durationMs(drainTimeout);
    if (timeoutMs > 0 && Date.now() >= sinceMs + timeoutMs) return cause;
    throw new Error(UNFINISHED + cause);
  }

  return {
    async status() {
      const kubelet = await versionOf("kubelet");
      if (kubelet === "") return undefined;
      if (model.note(name, { kubelet }, Date.now())) await cluster.changed();

      const view = model.viewFrom(name);
      const isUnchanged = deepEqual({ ...view, since: lastView?.since }, { ...lastView });
      if (!isUnchanged) lastView = view && { ...view, since: new Date() };
      joined ||= model.has(name);
      return KubernetesStatus.fromPartial({ joined, cluster: lastView });
    },
    onChange(listener, signal) {
      cluster.listeners.add(listener);
      signal.addEventListener("abort", () => cluster.listeners.delete(listener));
    },
    async run({ node: operation = NodeOperation.create() }, input, signal, withHub) {
      const { hungMachines, undrainableMachines, missingVersions } = faults();
      const { action, node, version } = operation;
      if (hungMachines.includes(name) || hungMachines.includes("*")) await untilAborted(signal);
      signal.throwIfAborted();
      if (action === NodeAction.CHECK && missingVersions.includes(version))
        throw new Error(`version ${version} of kubeadm is not in this host's repositories`);

      await transferSimulated(operation, model.contents, withHub, signal);
      const runner = { name, kubeadm: await versionOf("kubeadm"), kubelet: await versionOf("kubelet") };
      const output = model.run(operation, runner, input, Date.now());
      await cluster.changed();
      const isBlocked = action === NodeAction.DRAIN && undrainableMachines.includes(node) && !operation.force;
      return isBlocked ? blockedDrain(operation) : output;
    },
  };
}
