// The two ways in which oakum is done with a node.
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, unlessMissing } from "../../../../libs/base/files.js";
import { LOCAL_HOLD_PREFIX, newHold, RELEASER } from "../../../../libs/profiles/holds.js";
import { startPods } from "../backups/control-plane-pods.js";
import { runKubeadm } from "../kubeadm/kubeadm.js";
import { PATCHES } from "../kubeadm/kubeadm-config.js";
import { begunFor, hasKubeletIdentity, readApplied } from "../kubeadm/node-notes.js";
import { isControlPlane, readManifest } from "../kubeadm/static-pods.js";
import type { Step } from "../step.js";
import { restoreUpstreamSources } from "./upstream-sources.js";

/** Its etcd member has been removed from elsewhere, or the whole cluster is going. */
export const reset: Step = async (context) => {
  const { places, operation, system } = context;
  const isOurs = (await begunFor(places)) === operation.clusterUid || (operation.force && hasKubeletIdentity(places));
  if (!isOurs) return;
  // A restore may have set the manifests aside.
  await startPods(places);
  const etcd = isControlPlane(places) ? await unlessMissing(readManifest(places, "etcd")) : undefined;
  const data = etcd?.spec.volumes?.find(({ name }) => name === "etcd-data")?.hostPath?.path;
  // With no kubeconfig, kubeadm does not wait for an API server that may be gone.
  const args = [
    "reset",
    "--force",
    "--skip-phases=remove-etcd-member",
    `--kubeconfig=${join(places.stateDir, "none")}`,
  ];
  await runKubeadm(context, { args });
  if (data) for (const name of await namesIn(data)) await rm(join(data, name), { recursive: true, force: true });
  for (const [path, { secret }] of Object.entries((await readApplied(places))?.operation.bootstrap?.files ?? {}))
    if (secret) await system.files.remove(path);
  for (const folder of [PATCHES, places.stateDir]) await rm(folder, { recursive: true, force: true });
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
