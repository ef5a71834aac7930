// Gives a member of a full etcd a larger quota. A reconfiguration cannot, because it ends by writing to the cluster.
import { QUOTA_FLAG } from "../../../../../libs/model/kubernetes/etcd-space.js";
import { etcdAt, type NodePlaces } from "../clients/places.js";
import { untilSteady } from "../kubeadm/health-waits.js";
import { readManifest, writeManifest } from "../kubeadm/static-pods.js";
import type { NodeStep } from "../step.js";
import { awaitHealthyVoters } from "./recover-etcd.js";

/**
 * The reconfiguration that follows removes this annotation. It waits for etcd to restart, which happens only if the
 * manifest that it writes differs from this one.
 */
const ANNOTATION = "oakum/raised-quota";

async function writeQuota(places: NodePlaces, quotaBytes: number): Promise<void> {
  const manifest = await readManifest(places, "etcd");
  const [container] = manifest.spec.containers;
  if (container?.command === undefined) throw new Error("etcd's manifest is not one that kubeadm has written");
  const isOtherFlag = (argument: string): boolean => !argument.startsWith(`--${QUOTA_FLAG}=`);
  container.command = [...container.command.filter(isOtherFlag), `--${QUOTA_FLAG}=${quotaBytes}`];
  container.args &&= container.args.filter(isOtherFlag);
  manifest.metadata.annotations = { ...manifest.metadata.annotations, [ANNOTATION]: String(quotaBytes) };
  await writeManifest(places, "etcd", manifest);
}

export const raiseEtcdQuota: NodeStep = async (context) => {
  const { places, operation, signal } = context;
  const etcd = await etcdAt(places);
  if ((await etcd.quotaBytes(signal)) >= operation.etcdQuotaBytes) return;
  await awaitHealthyVoters(etcd, signal);
  await writeQuota(places, operation.etcdQuotaBytes);

  async function isBack(): Promise<boolean> {
    const own = (await etcd.members(signal)).find(({ peerUrl }) => peerUrl === operation.peerUrl);
    return own?.healthy === true && (await etcd.quotaBytes(signal)) >= operation.etcdQuotaBytes;
  }

  const hasRestarted = await untilSteady(context, "controlPlaneComponentHealthCheck", () =>
    isBack().catch(() => false),
  );
  if (!hasRestarted)
    throw new Error("etcd has not come back with the new quota; see whether the kubelet runs, and read etcd's log");
};
