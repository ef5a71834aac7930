// The nodes of a cluster that is being adopted may have settings that its stored kubeadm configuration lacks. This file
// decides which of those the drafted class can keep, and which the next upgrade would drop.
import { deepEqual } from "fast-equals";
import { groupBy } from "../../../libs/base/order.js";
import type { NodeEdits } from "../../../libs/model/kubernetes/description.js";

export type NodeReport = NodeEdits & Readonly<{ node: string; isControlPlane: boolean }>;
export type KubeletSettings = Readonly<Record<"controlPlane" | "workers", NodeEdits["kubelet"]>>;

/** The API cuts an error's message at 800 characters, and the remedy must fit too. */
const MAX_LISTED_CHARACTERS = 460;

/**
 * Returns the kubelet settings of one role if all its nodes agree, since the class has one `bootstrap` for them all.
 */
function sharedKubelet(reports: readonly NodeReport[], isControlPlane: boolean): NodeEdits["kubelet"] | undefined {
  const peers = reports.filter((report) => report.isControlPlane === isControlPlane && !report.failure);
  const first = peers[0]?.kubelet ?? {};
  return peers.every(({ kubelet }) => deepEqual(kubelet, first)) ? first : undefined;
}

/** `kubelet` goes into the class. `losses` has a line for each edit that would be dropped, naming its nodes. */
export function judgeEdits(reports: readonly NodeReport[]): { kubelet: KubeletSettings; losses: string[] } {
  const controlPlane = sharedKubelet(reports, true);
  const workers = sharedKubelet(reports, false);
  const found = reports.flatMap(({ node, isControlPlane, edits, kubelet, failure }) => {
    const lines = edits.map(({ file, settings }) => `${file} differs in ${settings.join(", ")}`);
    const uncarried = (isControlPlane ? controlPlane : workers) ? [] : Object.keys(kubelet);
    if (uncarried.length > 0)
      lines.push(
        `the patch kubeletconfiguration+merge.json sets ${uncarried.join(", ")}, and is not the same on its peers; ` +
          "rename it to kubeletconfiguration0+merge.json to keep it",
      );
    if (failure) lines.push(`its files could not be compared: ${failure}`);
    return lines.map((line) => ({ node, line }));
  });
  const losses = [...groupBy(found, ({ line }) => line)].map(([line, all]) => {
    const nodes = all.map(({ node }) => node);
    return `on ${nodes.join(", ")}: ${line}`;
  });
  return { kubelet: { controlPlane: controlPlane ?? {}, workers: workers ?? {} }, losses };
}

export function editsRefusal(losses: readonly string[]): string {
  const list = losses.map((line) => `  ${line}`).join("\n");
  const isCut = list.length > MAX_LISTED_CHARACTERS;
  return [
    "the next upgrade would drop what has been edited by hand:",
    isCut ? `${list.slice(0, MAX_LISTED_CHARACTERS)}… (--dry-run --discard-edits lists them all)` : list,
    "To keep an edit, add it to the ConfigMap kubeadm-config or kubelet-config in kube-system, or put it on its node " +
      "as a kubeadm patch in /etc/kubernetes/oakum-patches. To give the edits up, pass --discard-edits.",
  ].join("\n");
}
