// The steps that the control plane takes for a node before it joins, after it has joined, and when it has left.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { NodeOperation } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import { formatTime } from "../../../../../libs/base/text.js";
import { SHARED_PKI } from "../../../../../libs/model/kubernetes/key-files.js";
import { compareVersions } from "../../../../../libs/model/kubernetes/versions.js";
import type { NodeObject } from "../clients/api-objects.js";
import { type ApiServer, nodePath, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import { publishClusterConfig, readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { ensureCertificateBindings } from "../kubeadm/cluster-objects.js";
import type { NodeStep } from "../step.js";
import { untilCriticalPodsRun } from "./critical-pods.js";

/**
 * What a node needs in order to join. `pki` holds files of kubeadm's folder of that name. A worker gets only `ca.crt`.
 */
export type Invitation = Readonly<{ token: string; pki: Readonly<Record<string, string>> }>;

/** The token must outlast the pulling of images, which comes before its last use. */
const TOKEN_LASTS_MS = 30 * 60_000;

/** The id is derived from the node's name, so a node has at most one token, which any control-plane host can find. */
const tokenIdOf = (node: string): string => sha256(node).slice(0, 6);
const tokenName = (node: string): string => `bootstrap-token-${tokenIdOf(node)}`;
const tokenPath = (node: string): string => `${SYSTEM_OBJECTS}/secrets/${tokenName(node)}`;

/** Replaces the node's bootstrap token with a new one, and resolves to that. */
async function createToken(api: ApiServer, node: string, signal: AbortSignal): Promise<string> {
  // A token's secret is 16 lower-case letters and digits.
  const secret = [...randomBytes(16)].map((byte) => (byte % 32).toString(32)).join("");
  const stringData = {
    description: `lets ${node} join`,
    "token-id": tokenIdOf(node),
    "token-secret": secret,
    expiration: formatTime(Date.now() + TOKEN_LASTS_MS),
    "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
  };
  await api.remove(tokenPath(node), signal);
  const body = { metadata: { name: tokenName(node) }, type: "bootstrap.kubernetes.io/token", stringData };
  await api.require(`${SYSTEM_OBJECTS}/secrets`, { body, signal });
  return `${tokenIdOf(node)}.${secret}`;
}

/** Lets a node join. For a control-plane node, it also moves the cluster's configuration to the node's version. */
export const invite: NodeStep = async ({ places, operation, signal }) => {
  const { node, roles, version } = operation;
  const api = await apiServerAt(places);
  const isControlPlane = roles.includes(CONTROL_PLANE);

  // The keys travel inside the encrypted invitation. kubeadm would put them in a Secret, which can expire too early.
  const pki: Record<string, string> = {};
  for (const name of isControlPlane ? SHARED_PKI : ["ca.crt"])
    pki[name] = await readFile(join(places.folder, "pki", name), "utf8");

  if (isControlPlane) {
    const current = versionIn(await readClusterConfig(api, signal));
    if (compareVersions(version, current) < 0) throw new Error(`${version} is lower than the cluster's ${current}`);
    await ensureCertificateBindings(api, signal);
    await publishClusterConfig(api, operation, signal, version);
  }
  const token = await createToken(api, node, signal);
  return JSON.stringify({ token, pki } satisfies Invitation);
};

/** Gives the Node its class's labels and taints, and removes those that the class has dropped. All others stay. */
async function labelAndTaint(api: ApiServer, operation: NodeOperation, signal: AbortSignal): Promise<void> {
  const { node: name, bootstrap, previousBootstrap } = operation;
  const dropped = Object.keys(previousBootstrap?.nodeLabels ?? {}).map((key) => [key, null]);
  const labels: object = { ...Object.fromEntries(dropped), ...bootstrap?.nodeLabels };
  if (Object.keys(labels).length > 0) await api.patch(nodePath(name), { metadata: { labels } }, signal);

  const wanted = bootstrap?.taints ?? [];
  const before = previousBootstrap?.taints ?? [];
  if (wanted.length === 0 && before.length === 0) return;
  const node = await api.ifThere<NodeObject>(nodePath(name), { signal });
  if (node === undefined) return;
  const others = (node.spec.taints ?? []).filter(
    (taint) => ![...wanted, ...before].some(({ key, effect }) => key === taint.key && effect === taint.effect),
  );
  // The patch replaces the whole list, so the resource version makes it fail if the Node has changed since.
  const metadata = { resourceVersion: node.metadata.resourceVersion };
  await api.patch(nodePath(name), { metadata, spec: { taints: [...others, ...wanted] } }, signal);
}

/** Finishes a join: it revokes the token, labels and taints the Node, and waits for the node's critical pods. */
export const settle: NodeStep = async ({ places, operation, signal }) => {
  const api = await apiServerAt(places);
  await api.remove(tokenPath(operation.node), signal);
  await labelAndTaint(api, operation, signal);
  await untilCriticalPodsRun(api, operation.node, signal);
};

export const deleteNode: NodeStep = async ({ places, operation: { node }, signal }) => {
  const api = await apiServerAt(places);
  await api.remove(tokenPath(node), signal);
  await api.remove(nodePath(node), signal);
};
