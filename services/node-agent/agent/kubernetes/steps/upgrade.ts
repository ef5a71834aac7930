import { deepEqual } from "fast-equals";
import { Bootstrap } from "../../../../../libs/api/index.js";
import { publishClusterConfig, readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { ensureCertificateBindings, upgradeClusterObjects } from "../kubeadm/cluster-objects.js";
import { runKubeadm, untilKubeadmEnds } from "../kubeadm/kubeadm.js";
import { asFile, KubeadmConfig, PATCHES } from "../kubeadm/kubeadm-config.js";
import { writeKubeletFlags } from "../kubeadm/kubelet.js";
import { putFiles } from "../kubeadm/node-files.js";
import { noteApplied, readApplied } from "../kubeadm/node-notes.js";
import { readyApiServer } from "../kubeadm/patience.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import { isControlPlane } from "../kubeadm/static-pods.js";
import { pruneEtcdCopies, pruneUpgradeCopies } from "../kubeadm/upgrade-copies.js";
import type { Step } from "../step.js";

/**
 * The first node of the control plane moves the cluster, and the rest follow it. The class's settings go with the
 * version, since some fit only that one. kubeadm itself takes back a component that does not come up.
 */
export const upgrade: Step = async (context) => {
  const { places, operation, signal } = context;
  const { version, bootstrap = Bootstrap.create(), previousBootstrap: previous = Bootstrap.create() } = operation;
  await untilKubeadmEnds(signal);
  await putFiles(context);
  let isFirst = false;
  if (isControlPlane(places)) {
    const api = await readyApiServer(context);
    await pruneEtcdCopies(places);
    await ensureCertificateBindings(api, signal);
    await publishClusterConfig(api, operation, signal);
    isFirst = versionIn(await readClusterConfig(api, signal)) !== version;
  }
  await ensureSocketAnnotation(context);
  const args = isFirst ? ["upgrade", "apply", `v${version}`, "--yes"] : ["upgrade", "node"];
  const writer = new KubeadmConfig(operation);
  const flags = [
    `--patches=${PATCHES}`,
    ...bootstrap.ignorePreflightErrors.map((name) => `--ignore-preflight-errors=${name}`),
  ];
  await runKubeadm(
    context,
    writer.isBeta4 ? { args, config: asFile(writer.upgrade()) } : { args: [...args, ...flags] },
  );
  // The stored version does not prove that `upgrade apply` has ended: it is stored halfway, and also by an invitation.
  if (isControlPlane(places) && !isFirst) await upgradeClusterObjects(context);
  // The new kubelet may refuse an old flag.
  if (!deepEqual(previous.kubeletExtraArgs, bootstrap.kubeletExtraArgs)) await writeKubeletFlags(context, previous);
  // Names in the certificate and kube-proxy are as they were, so the rest is left for a reconfiguration to finish.
  const { proxyEnvironment = context.proxyEnvironment } = (await readApplied(places)) ?? {};
  const reached = { ...operation, bootstrap: { ...previous, files: bootstrap.files } };
  await noteApplied({ ...context, operation: reached, proxyEnvironment });
  await pruneUpgradeCopies(places);
};
