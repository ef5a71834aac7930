import { Bootstrap } from "../../../libs/api/index.js";
import { publishClusterConfig, readClusterConfig, versionIn } from "./cluster-config.js";
import { runKubeadm, untilKubeadmEnds } from "./kubeadm.js";
import { asFile, KubeadmConfig, PATCHES } from "./kubeadm-config.js";
import { writeKubeletFlags } from "./kubelet.js";
import { putFiles } from "./node-files.js";
import { noteApplied, readApplied } from "./node-notes.js";
import { apiServerAt } from "./places.js";
import { isControlPlane } from "./static-pods.js";
import type { Step } from "./step.js";

/**
 * The first node of the control plane moves the cluster, and the rest follow it. The class's settings go with the
 * version, since some fit only that one. kubeadm itself takes back a component that does not come up.
 */
export const upgrade: Step = async (context) => {
  const { places, operation, signal } = context;
  const { version, bootstrap = Bootstrap.create(), previousBootstrap: previous = Bootstrap.create() } = operation;
  await untilKubeadmEnds(signal);
  await putFiles(context);
  let args = ["upgrade", "node"];
  if (isControlPlane(places)) {
    const api = await apiServerAt(places);
    await publishClusterConfig(api, operation, signal);
    if (versionIn(await readClusterConfig(api, signal)) !== version) args = ["upgrade", "apply", `v${version}`, "--yes"];
  }
  const writer = new KubeadmConfig(operation);
  const flags = [`--patches=${PATCHES}`, ...bootstrap.ignorePreflightErrors.map((name) => `--ignore-preflight-errors=${name}`)];
  await runKubeadm(context, writer.isBeta4 ? { args, config: asFile(writer.upgrade()) } : { args: [...args, ...flags] });
  if (JSON.stringify(previous.kubeletExtraArgs) !== JSON.stringify(bootstrap.kubeletExtraArgs))
    await writeKubeletFlags(context, previous);
  // A changed proxy has not reached kube-proxy by this, and so stays to be seen as drift.
  await noteApplied({ ...context, proxyEnvironment: (await readApplied(places))?.proxyEnvironment ?? context.proxyEnvironment });
};
