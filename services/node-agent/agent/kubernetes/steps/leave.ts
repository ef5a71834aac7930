// The two ways in which oakum stops managing a node: a reset wipes it, and a release leaves it running.

import { readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { LOCAL_HOLD_PREFIX, newHold, RELEASER } from "../../../../../libs/model/profile/holds.js";
import { forOutsiders } from "../clients/places.js";
import { startPods } from "../kubeadm/control-plane-pods.js";
import { runKubeadm } from "../kubeadm/kubeadm.js";
import { PATCHES } from "../kubeadm/kubeadm-config.js";
import { readLeftovers, recordLeftovers, removeLeftovers } from "../kubeadm/leftovers.js";
import { hasKubeletIdentity, readApplied, readBegunClusterUid } from "../kubeadm/node-notes.js";
import type { NodeStep } from "../step.js";
import { restoreUpstreamSources } from "./upstream-sources.js";

/** Wipes the node. By now its etcd member has been removed from another host, or the whole cluster is being deleted. */
export const reset: NodeStep = async (context) => {
  const { places, operation, system, state } = context;
  const wasCutShort = (await readLeftovers(places, operation.clusterUid)) !== undefined;
  const isOurs =
    (await readBegunClusterUid(places)) === operation.clusterUid || (operation.force && hasKubeletIdentity(places));
  if (!isOurs && !wasCutShort) return;

  // A restore may have set the manifests aside.
  await startPods(places);
  const leftovers = await recordLeftovers(places, operation.clusterUid);
  // With no kubeconfig, kubeadm does not wait for an API server that may be gone.
  const args = [
    "reset",
    "--force",
    "--skip-phases=remove-etcd-member",
    `--kubeconfig=${join(places.stateDir, "none")}`,
  ];
  await runKubeadm(context, { args });

  await removeLeftovers(places, leftovers, Object.keys(state.files));
  const { files = {} } = (await readApplied(places))?.operation.bootstrap ?? {};
  for (const [path, { secret }] of Object.entries(files)) {
    if (secret) await system.files.remove(path);
  }
  for (const folder of [join(places.folder, basename(PATCHES)), places.stateDir])
    await rm(folder, { recursive: true, force: true });
};

/** Leaves the node running. Its hold keeps the agent from removing what the cluster runs on, with or without a hub. */
export const release: NodeStep = async (context) => {
  const { folder, places, operation } = context;
  const advice = await restoreUpstreamSources(context);
  await rm(places.stateDir, { recursive: true, force: true });
  const reason = [`its cluster ${operation.clusterName} has been released`, advice].filter(Boolean).join("; ");
  const hold = newHold(reason, RELEASER, undefined);
  await folder.keepLocalHold({ ...folder.localHold(), hold: { ...hold, id: LOCAL_HOLD_PREFIX + hold.id } });
};

/** The output is kubeadm's own `admin.conf`. */
export const handOver: NodeStep = async ({ places }) =>
  forOutsiders(places, await readFile(join(places.folder, "admin.conf"), "utf8"));
