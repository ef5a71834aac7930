// The two ways in which oakum is done with a node.
import { readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { LOCAL_HOLD_PREFIX, newHold, RELEASER } from "../../../../../libs/model/profile/holds.js";
import { startPods } from "../kubeadm/control-plane-pods.js";
import { runKubeadm } from "../kubeadm/kubeadm.js";
import { PATCHES } from "../kubeadm/kubeadm-config.js";
import { noteLeftovers, readLeftovers, removeLeftovers } from "../kubeadm/leftovers.js";
import { begunFor, hasKubeletIdentity, readApplied } from "../kubeadm/node-notes.js";
import type { Step } from "../step.js";
import { restoreUpstreamSources } from "./upstream-sources.js";

/** Its etcd member has been removed from elsewhere, or the whole cluster is going. */
export const reset: Step = async (context) => {
  const { places, operation, system, state } = context;
  const wasCutShort = (await readLeftovers(places, operation.clusterUid)) !== undefined;
  const isOurs = (await begunFor(places)) === operation.clusterUid || (operation.force && hasKubeletIdentity(places));
  if (!isOurs && !wasCutShort) return;
  // A restore may have set the manifests aside.
  await startPods(places);
  const leftovers = await noteLeftovers(places, operation.clusterUid);
  // With no kubeconfig, kubeadm does not wait for an API server that may be gone.
  const args = [
    "reset",
    "--force",
    "--skip-phases=remove-etcd-member",
    `--kubeconfig=${join(places.stateDir, "none")}`,
  ];
  await runKubeadm(context, { args });
  await removeLeftovers(places, leftovers, Object.keys(state.files));
  for (const [path, { secret }] of Object.entries((await readApplied(places))?.operation.bootstrap?.files ?? {}))
    if (secret) await system.files.remove(path);
  for (const folder of [join(places.folder, basename(PATCHES)), places.stateDir])
    await rm(folder, { recursive: true, force: true });
};

/** The hold keeps the agent from taking back what the cluster still runs on, with or without a hub. */
export const release: Step = async (context) => {
  const { folder, places, operation } = context;
  const advice = await restoreUpstreamSources(context);
  await rm(places.stateDir, { recursive: true, force: true });
  const reason = [`its cluster ${operation.clusterName} has been released`, advice].filter(Boolean).join("; ");
  const hold = newHold(reason, RELEASER, undefined);
  await folder.keepLocalHold({ ...folder.localHold(), hold: { ...hold, id: LOCAL_HOLD_PREFIX + hold.id } });
};

export const handOver: Step = ({ places }) => readFile(join(places.folder, "admin.conf"), "utf8");
