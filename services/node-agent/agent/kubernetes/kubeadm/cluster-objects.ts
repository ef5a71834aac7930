// The objects that kubeadm keeps in a cluster for its own use: access rules, and the settings of kubeadm and kubelets.
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import type { ApiServer } from "../clients/api-server.js";
import type { NodeStep, StepContext } from "../step.js";
import { readClusterConfig, readSetting, versionIn } from "./cluster-config.js";
import { readyApiServer } from "./health-waits.js";
import { runKubeadm } from "./kubeadm.js";
import { asFile, KubeadmConfig, partOf } from "./kubeadm-config.js";

const RBAC = "rbac.authorization.k8s.io";

/**
 * Newer kubeadms issue certificates that get their rights from these bindings, and `kubeadm join` makes neither.
 * They cannot be left to the new kubeadm, because its API server takes requests before its host can run a phase.
 * Older certificates of the same users have full rights, so an early binding gives nobody more than they had.
 */
const BINDINGS = [
  // From 1.33.12, 1.34.8, 1.35.5 and 1.36.1, logs, exec and port-forward need this.
  {
    name: "kubeadm:apiserver-kubelet-client",
    role: "system:kubelet-api-admin",
    subject: { kind: "User", name: "kube-apiserver-kubelet-client" },
  },
  // From 1.29, admin.conf needs this.
  {
    name: "kubeadm:cluster-admins",
    role: "cluster-admin",
    subject: { kind: "Group", name: "kubeadm:cluster-admins" },
  },
];

/**
 * These phases of `upgrade apply` are skipped. They change the node, or add-ons that must wait for the last API server.
 */
const SKIPPED_PHASES = ["preflight", "control-plane", "kubelet-config", "addon"];

/** Must run before a control-plane machine gets new certificates. A binding that exists is left as it is. */
export async function ensureCertificateBindings(api: ApiServer, signal: AbortSignal): Promise<void> {
  for (const { name, role, subject } of BINDINGS) {
    const body = {
      metadata: { name },
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
      subjects: [{ apiGroup: RBAC, ...subject }],
    };
    const reply = await api.call(`/apis/${RBAC}/v1/clusterrolebindings`, { body, signal });
    const existsAlready = reply.status === 409;
    if (!reply.ok && !existsAlready)
      throw new Error(`cannot make the ClusterRoleBinding ${name}: ${reply.body.message}`);
  }
}

/** The unwanted phases are listed, and not the wanted ones, so that a phase which a later kubeadm adds also runs. */
function runUpgradePhases(context: StepContext): Promise<void> {
  const { operation } = context;
  const settings = new KubeadmConfig(operation).upgrade();
  const apply = { ...partOf(settings, "apply"), skipPhases: SKIPPED_PHASES };
  return runKubeadm(context, {
    args: ["upgrade", "apply", `v${operation.version}`, "--yes"],
    config: asFile({ ...settings, apply }),
  });
}

/** Before 1.32, `upgrade apply` has no phases, and those of `init` write the same objects. */
async function runInitPhases(context: StepContext, api: ApiServer): Promise<void> {
  const { operation, signal } = context;
  const writer = new KubeadmConfig(operation);
  const cluster = await readClusterConfig(api, signal);
  // Without the stored settings, kubeadm would upload its defaults in their place.
  const kubelet = await readSetting(api, ["kubelet-config", "kubelet"], signal);
  const config = asFile(writer.init(), cluster, kubelet);
  await runKubeadm(context, { args: ["init", "phase", "upload-config", "all"], config });
  await runKubeadm(context, { args: ["init", "phase", "bootstrap-token", "--skip-token-print"], config });
}

/** Has this host's kubeadm do what `upgrade apply` does to the cluster, without touching the host's own components. */
export const upgradeClusterObjects: NodeStep = async (context) => {
  const { operation, signal } = context;
  const api = await readyApiServer(context);
  // If the cluster has moved on to another version, the machines of that version update the objects.
  if (versionIn(await readClusterConfig(api, signal)) !== operation.version) return;
  if (minorOf(operation.version) >= minorOf("1.32.0")) await runUpgradePhases(context);
  else await runInitPhases(context, api);
};
