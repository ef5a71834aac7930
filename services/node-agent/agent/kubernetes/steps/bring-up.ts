// kubeadm's init and join. A second try builds on what the first has left, so it ends in the same cluster.
import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { formatDuration } from "../../../../../libs/api/units.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { replaceFile } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { apiPortOf } from "../../../../../libs/model/kubernetes/endpoint.js";
import { SHARED_PKI } from "../../../../../libs/model/kubernetes/key-files.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import { etcdAt } from "../clients/places.js";
import { probe } from "../clients/probe.js";
import { resetEmptyEtcd } from "../kubeadm/empty-etcd.js";
import { removeInheritedEtcd } from "../kubeadm/inherited-etcd.js";
import { runKubeadm, untilKubeadmEnds } from "../kubeadm/kubeadm.js";
import { asFile, endpointOf, KubeadmConfig } from "../kubeadm/kubeadm-config.js";
import { restartKubelet } from "../kubeadm/kubelet.js";
import { putFiles } from "../kubeadm/node-files.js";
import { begunFor, hasJoined, hasKubeletIdentity, noteApplied, notePaths, writeNote } from "../kubeadm/node-notes.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import { COMPONENTS, isControlPlane } from "../kubeadm/static-pods.js";
import type { Step, StepContext } from "../step.js";
import type { Invitation } from "./invitation.js";

/** kubeadm's certificates are valid from five minutes before they are made. */
const MAX_CLOCK_OFFSET_MS = 120_000;
/** etcd calls itself unhealthy until all its members have been connected for five seconds, as just after a join. */
const ETCD_SETTLES_WITHIN_MS = 10_000;

async function begin(context: StepContext): Promise<"done" | "first" | "again"> {
  const { places, operation, signal } = context;
  await untilKubeadmEnds(signal);
  const owner = await begunFor(places);
  const isInUse = hasKubeletIdentity(places) || existsSync(join(places.folder, "pki/ca.key"));
  if (owner !== operation.clusterUid && isInUse)
    throw new Error("this host is a node of another cluster; adopt that, or run `kubeadm reset` on the host");
  if (hasJoined(places)) return "done";
  await rm(notePaths(places).joined, { force: true });
  await writeNote(places, notePaths(places).begun, operation.clusterUid);
  await putFiles(context);
  await noteApplied(context);
  if (owner !== operation.clusterUid) return "first";
  // Its names may have been corrected since, and kubeadm refuses a certificate that lacks one.
  for (const name of ["apiserver.crt", "apiserver.key"]) await rm(join(places.folder, "pki", name), { force: true });
  return "again";
}

export const init: Step = async (context) => {
  const turn = await begin(context);
  if (turn === "done") return;
  if (turn === "again") await resetEmptyEtcd(context);
  const { operation, places } = context;
  const leftovers = [
    ...[apiPortOf(operation.endpoint), 2379, 2380, 10250, 10257, 10259].map((port) => `Port-${port}`),
    ...COMPONENTS.map((name) => `FileAvailable--etc-kubernetes-manifests-${name}.yaml`),
    "DirAvailable--var-lib-etcd",
  ];
  const writer = new KubeadmConfig(operation);
  await runKubeadm(context, {
    args: ["init", "--skip-token-print"],
    config: asFile(writer.init(turn === "again" ? leftovers : []), writer.cluster(), writer.kubeProxy()),
    marker: notePaths(places).joined,
  });
};

export const addMember: Step = async ({ places, operation: { peerUrl, version }, signal }) => {
  // Before 1.29, kubeadm's join promotes no learner, and adds the member itself.
  if (minorOf(version) < minorOf("1.29.0")) return;
  const etcd = await etcdAt(places);
  const untilMs = performance.now() + ETCD_SETTLES_WITHIN_MS;
  for (;;) {
    try {
      return await etcd.addLearner(peerUrl, signal);
    } catch (error) {
      if (!messageOf(error).includes("unhealthy cluster") || performance.now() > untilMs) throw error;
    }
    await sleep(250, signal);
    signal.throwIfAborted();
  }
};

/** kubeadm would wait for five minutes, and then blame the token or a certificate. */
export async function checkReach(server: string, signal: AbortSignal): Promise<void> {
  const { headers } = await probe(`${server}/livez`, signal).catch((error: unknown) => {
    throw new Error(`the cluster's API at ${server} cannot be reached from this host: ${messageOf(error)}`);
  });
  const offsetMs = Date.now() - Date.parse(headers.date ?? "");
  if (Math.abs(offsetMs) <= MAX_CLOCK_OFFSET_MS || Number.isNaN(offsetMs)) return;
  const offset = formatDuration(Math.round(Math.abs(offsetMs) / 1_000) * 1_000);
  throw new Error(
    `this host's clock is ${offset} ${offsetMs > 0 ? "ahead of" : "behind"} the API server's; set it right`,
  );
}

/** kubeadm refuses to start a kubelet whose Node is Ready, so the rest of that phase is done here. */
async function resumeKubelet(context: StepContext): Promise<void> {
  await restartKubelet(context);
  await ensureSocketAnnotation(context);
}

/**
 * A kubelet of the control plane calls its own node's API server, which it must first start. By the end of the join it
 * has backed off, and would go on for up to half a minute without reading its Node or starting kube-proxy.
 */
async function endKubeletBackoff(): Promise<void> {
  await run(["systemctl", "restart", "kubelet"]);
}

export const joinCluster: Step = async (context) => {
  const { places, operation, input, signal } = context;
  const server = `https://${endpointOf(operation)}`;
  await untilKubeadmEnds(signal);
  if (!hasJoined(places)) await checkReach(server, signal);
  const turn = await begin(context);
  if (turn === "done") return;
  if (input === "") throw new Error("its invitation has been withdrawn");
  await removeInheritedEtcd(context);
  const { token, pki } = JSON.parse(input) as Invitation;
  for (const name of pki["ca.key"] ? SHARED_PKI : []) {
    const path = join(places.folder, "pki", name);
    await mkdir(dirname(path), { recursive: true });
    await replaceFile(path, pki[name] ?? "", name.endsWith(".crt") ? 0o644 : 0o600);
  }
  const cluster = { server, "certificate-authority-data": Buffer.from(pki["ca.crt"] ?? "").toString("base64") };
  const discovery = join(places.stateDir, "discovery.conf");
  await writeNote(places, discovery, asFile({ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] }));

  const hasKubelet = hasKubeletIdentity(places);
  if (hasKubelet) await resumeKubelet(context);
  // The checks would find what the first try has left. It only left that once they had passed.
  const hasPassed = turn === "again" && existsSync("/var/lib/kubelet/kubeadm-flags.env");
  const skipped = [...(hasPassed ? ["preflight"] : []), ...(hasKubelet ? ["kubelet-start"] : [])];
  await runKubeadm(context, {
    args: ["join"],
    config: asFile(new KubeadmConfig(operation).join(discovery, token, skipped)),
    marker: notePaths(places).joined,
  });
  if (isControlPlane(places)) await endKubeletBackoff();
};
