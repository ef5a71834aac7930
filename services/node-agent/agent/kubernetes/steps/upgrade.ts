import { deepEqual } from "fast-equals";
import { Bootstrap } from "../../../../../libs/api/index.js";
import { publishClusterConfig, readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { ensureCertificateBindings, upgradeClusterObjects } from "../kubeadm/cluster-objects.js";
import { readyApiServer } from "../kubeadm/health-waits.js";
import { runKubeadm, untilKubeadmEnds } from "../kubeadm/kubeadm.js";
import { asFile, KubeadmConfig, PATCHES } from "../kubeadm/kubeadm-config.js";
import { writeKubeletFlags } from "../kubeadm/kubelet.js";
import { writeClassFiles } from "../kubeadm/node-files.js";
import { readApplied, recordApplied } from "../kubeadm/node-notes.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import { isControlPlane } from "../kubeadm/static-pods.js";
import { pruneEtcdCopies, pruneUpgradeCopies } from "../kubeadm/upgrade-copies.js";
import type { NodeStep, StepContext } from "../step.js";

/** Prepares a control-plane node, and resolves to whether it is the first one, which moves the cluster's version. */
async function prepareControlPlane(context: StepContext): Promise<boolean> {
  const { places, operation, signal } = context;
  const api = await readyApiServer(context);
  await pruneEtcdCopies(places);
  await ensureCertificateBindings(api, signal);
  await publishClusterConfig(api, operation, signal);
  return versionIn(await readClusterConfig(api, signal)) !== operation.version;
}

/**
 * From `v1beta4` on, kubeadm's upgrade takes a configuration file. Earlier versions take the same settings as flags.
 */
function runUpgrade(context: StepContext, args: readonly string[]): Promise<void> {
  const writer = new KubeadmConfig(context.operation);
  if (writer.isBeta4) return runKubeadm(context, { args, config: asFile(writer.upgrade()) });
  const ignored = context.operation.bootstrap?.ignorePreflightErrors ?? [];
  const flags = [`--patches=${PATCHES}`, ...ignored.map((name) => `--ignore-preflight-errors=${name}`)];
  return runKubeadm(context, { args: [...args, ...flags] });
}

/**
 * Upgrades this node. The first control-plane node moves the cluster, and the others follow it. The class's settings
 * are applied with the version, since some fit only that version. kubeadm itself rolls back a component that does not
 * come up.
 */
export const upgrade: NodeStep = async (context) => {
  const { places, operation, signal } = context;
  const { version, bootstrap = Bootstrap.create(), previousBootstrap: previous = Bootstrap.create() } = operation;
  await untilKubeadmEnds(signal);
  await writeClassFiles(context);
  const isFirst = isControlPlane(places) ? await prepareControlPlane(context) : false;
  await ensureSocketAnnotation(context);

  await runUpgrade(context, isFirst ? ["upgrade", "apply", `v${version}`, "--yes"] : ["upgrade", "node"]);
  // The stored version does not prove that `upgrade apply` has ended: it is stored halfway, and also by an invitation.
  if (isControlPlane(places) && !isFirst) await upgradeClusterObjects(context);
  // The new kubelet may refuse an old flag.
  if (!deepEqual(previous.kubeletExtraArgs, bootstrap.kubeletExtraArgs)) await writeKubeletFlags(context, previous);

  // An upgrade changes neither the certificate's names nor kube-proxy's settings. Only the files are therefore noted as
  // applied, and a reconfiguration does the rest.
  const { proxyEnvironment = context.proxyEnvironment } = (await readApplied(places)) ?? {};
  const reached = { ...operation, bootstrap: { ...previous, files: bootstrap.files } };
  await recordApplied({ ...context, operation: reached, proxyEnvironment });
  await pruneUpgradeCopies(places);
};
