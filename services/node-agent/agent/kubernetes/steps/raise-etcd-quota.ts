// Gives a member of a full etcd a larger quota. A reconfiguration cannot, because it ends by writing to the cluster.
import { replaceFile } from "../../../../../libs/base/files.js";
import { QUOTA_FLAG } from "../../../../../libs/model/kubernetes/etcd-space.js";
import { etcdAt, type NodePlaces, readYaml } from "../clients/places.js";
import { untilSteady } from "../kubeadm/patience.js";
import { manifestPath } from "../kubeadm/static-pods.js";
import type { Step } from "../step.js";
import { healthyVoters } from "./recover-etcd.js";

type Manifest = {
  metadata: { annotations?: Record<string, string> };
  spec: { containers: { command?: string[]; args?: string[] }[] };
};

/** The reconfiguration that follows drops this again. It expects a restart, which only a manifest that differs gets. */
const ANNOTATION = "oakum/raised-quota";

async function writeQuota(places: NodePlaces, quotaBytes: number): Promise<void> {
  const path = manifestPath(places, "etcd");
  const manifest = await readYaml<Manifest>(path);
  const [container] = manifest.spec.containers;
  if (container?.command === undefined) throw new Error("etcd's manifest is not one that kubeadm has written");
  const isOtherFlag = (argument: string): boolean => !argument.startsWith(`--${QUOTA_FLAG}=`);
  container.command = [...container.command.filter(isOtherFlag), `--${QUOTA_FLAG}=${quotaBytes}`];
  container.args &&= container.args.filter(isOtherFlag);
  manifest.metadata.annotations = { ...manifest.metadata.annotations, [ANNOTATION]: String(quotaBytes) };
  await replaceFile(path, (await import("yaml")).stringify(manifest, { version: "1.1" }));
}

export const raiseEtcdQuota: Step = async (context) => {
  const { places, operation, signal } = context;
  const etcd = await etcdAt(places);
  if ((await etcd.quotaBytes(signal)) >= operation.etcdQuotaBytes) return;
  await healthyVoters(etcd, signal);
  await writeQuota(places, operation.etcdQuotaBytes);

  async function isBack(): Promise<boolean> {
    const own = (await etcd.members(signal)).find(({ peerUrl }) => peerUrl === operation.peerUrl);
    return own?.healthy === true && (await etcd.quotaBytes(signal)) >= operation.etcdQuotaBytes;
  }
  if (!(await untilSteady(context, "controlPlaneComponentHealthCheck", () => isBack().catch(() => false))))
    throw new Error("etcd has not come back with the new quota; see whether the kubelet runs, and read etcd's log");
};
