// Runs kubeadm's init and join. A retry builds on what the first attempt has left, so it ends in the same cluster.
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
import { KUBELET_FLAGS, restartKubelet } from "../kubeadm/kubelet.js";
import { writeClassFiles } from "../kubeadm/node-files.js";
import {
  hasJoined,
  hasKubeletIdentity,
  notePaths,
  readBegunClusterUid,
  recordApplied,
  writeNote,
} from "../kubeadm/node-notes.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import { COMPONENTS, isControlPlane } from "../kubeadm/static-pods.js";
import type { NodeStep, StepContext } from "../step.js";
import type { Invitation } from "./invitation.js";

/** kubeadm's certificates are valid from five minutes before they are made. */
const MAX_CLOCK_OFFSET_MS = 120_000;
/** etcd calls itself unhealthy until all its members have been connected for five seconds, as just after a join. */
const ETCD_SETTLES_WITHIN_MS = 10_000;
const RETRY_MS = 250;
/** The ports of etcd, the kubelet, the controller manager and the scheduler. */
const COMPONENT_PORTS = [2379, 2380, 10250, 10257, 10259];

/** Prepares the host for init or join. Resolves to whether that is already done, or which attempt this is. */
async function begin(context: StepContext): Promise<"done" | "first" | "again"> {
  const { places, operation, signal } = context;
  await untilKubeadmEnds(signal);
  const owner = await readBegunClusterUid(places);
  const isInUse = hasKubeletIdentity(places) || existsSync(join(places.folder, "pki/ca.key"));
  if (owner !== operation.clusterUid && isInUse)
    throw new Error("this host is a node of another cluster; adopt that, or run `kubeadm reset` on the host");
  if (hasJoined(places)) return "done";

  await rm(notePaths(places).joined, { force: true });
  await writeNote(places, notePaths(places).begun, operation.clusterUid);
  await writeClassFiles(context);
  await recordApplied(context);
  if (owner !== operation.clusterUid) return "first";

  // The certificate's names may have been corrected since, and kubeadm refuses a certificate that lacks one.
  for (const name of ["apiserver.crt", "apiserver.key"]) await rm(join(places.folder, "pki", name), { force: true });
  return "again";
}

/** Names the preflight checks that fail on what an earlier init has left behind. */
function checksFailedByRetry({ operation }: StepContext): string[] {
  return [
    ...[apiPortOf(operation.endpoint), ...COMPONENT_PORTS].map((port) => `Port-${port}`),
    ...COMPONENTS.map((name) => `FileAvailable--etc-kubernetes-manifests-${name}.yaml`),
    "DirAvailable--var-lib-etcd",
  ];
}

/** Makes this host the cluster's first node. */
export const init: NodeStep = async (context) => {
  const { operation, places } = context;
  const attempt = await begin(context);
  if (attempt === "done") return;
  if (attempt === "again") await resetEmptyEtcd(context);

  const ignoredChecks = attempt === "again" ? checksFailedByRetry(context) : [];
  const writer = new KubeadmConfig(operation);
  await runKubeadm(context, {
    args: ["init", "--skip-token-print"],
    config: asFile(writer.init(ignoredChecks), writer.cluster(), writer.kubeProxy()),
    marker: notePaths(places).joined,
  });
};

/** Adds a joining control-plane node to etcd as a learner, which its join then promotes. */
export const addMember: NodeStep = async ({ places, operation: { peerUrl, version }, signal }) => {
  // Before 1.29, kubeadm's join promotes no learner, and adds the member itself.
  if (minorOf(version) < minorOf("1.29.0")) return;
  const etcd = await etcdAt(places);
  const untilMs = performance.now() + ETCD_SETTLES_WITHIN_MS;
  while (true) {
    try {
      return await etcd.addLearner(peerUrl, signal);
    } catch (error) {
      if (!messageOf(error).includes("unhealthy cluster") || performance.now() > untilMs) throw error;
    }
    await sleep(RETRY_MS, signal);
    signal.throwIfAborted();
  }
};

/**
 * Checks that the API server can be reached, and that its clock agrees with this host's. On either fault, kubeadm would
 * wait for five minutes, and then blame the token or a certificate.
 */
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
 * A control-plane kubelet calls its own node's API server, which it must first start. By the end of the join it has
 * backed off, and without a restart it would take up to half a minute to read its Node and start kube-proxy.
 */
async function endKubeletBackoff(): Promise<void> {
  await run(["systemctl", "restart", "kubelet"]);
}

/** Writes the keys that the control plane shares. A worker's invitation has none. */
async function writeSharedKeys({ places }: StepContext, { pki }: Invitation): Promise<void> {
  if (!pki["ca.key"]) return;
  for (const name of SHARED_PKI) {
    const path = join(places.folder, "pki", name);
    await mkdir(dirname(path), { recursive: true });
    await replaceFile(path, pki[name] ?? "", name.endsWith(".crt") ? 0o644 : 0o600);
  }
}

/** Writes the kubeconfig from which kubeadm learns the cluster's address and CA, and resolves to its path. */
async function writeDiscoveryFile({ places }: StepContext, server: string, { pki }: Invitation): Promise<string> {
  const cluster = { server, "certificate-authority-data": Buffer.from(pki["ca.crt"] ?? "").toString("base64") };
  const path = join(places.stateDir, "discovery.conf");
  await writeNote(places, path, asFile({ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] }));
  return path;
}

/** Joins this host to the cluster. The step's input is an `Invitation` as JSON. */
export const joinCluster: NodeStep = async (context) => {
  const { places, operation, input, signal } = context;
  const server = `https://${endpointOf(operation)}`;
  await untilKubeadmEnds(signal);
  if (!hasJoined(places)) await checkReach(server, signal);
  const attempt = await begin(context);
  if (attempt === "done") return;
  if (input === "") throw new Error("its invitation has been withdrawn");

  await removeInheritedEtcd(context);
  const invitation = JSON.parse(input) as Invitation;
  await writeSharedKeys(context, invitation);
  const discoveryPath = await writeDiscoveryFile(context, server, invitation);

  const hasKubelet = hasKubeletIdentity(places);
  if (hasKubelet) await resumeKubelet(context);
  const skippedPhases: string[] = [];
  // The checks would fail on what the first attempt has left. kubeadm writes this file only after they have passed.
  if (attempt === "again" && existsSync(KUBELET_FLAGS)) skippedPhases.push("preflight");
  if (hasKubelet) skippedPhases.push("kubelet-start");

  await runKubeadm(context, {
    args: ["join"],
    config: asFile(new KubeadmConfig(operation).join(discoveryPath, invitation.token, skippedPhases)),
    marker: notePaths(places).joined,
  });
  if (isControlPlane(places)) await endKubeletBackoff();
};
