// What the control plane does for a node before and after it joins.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { NodeOperation, Taint } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import { formatTime } from "../../../../../libs/base/text.js";
import { SHARED_PKI } from "../../../../../libs/model/kubernetes/key-files.js";
import { compareVersions } from "../../../../../libs/model/kubernetes/versions.js";
import { type ApiServer, nodePath, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import { publishClusterConfig, readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { ensureCertificateBindings } from "../kubeadm/cluster-objects.js";
import type { Step } from "../step.js";
import { untilCriticalPodsRun } from "./critical-pods.js";

/** `pki` has files of that folder by name. A worker gets `ca.crt` alone. */
export type Invitation = Readonly<{ token: string; pki: Readonly<Record<string, string>> }>;

type Node = Readonly<{ metadata: Readonly<{ resourceVersion: string }>; spec: Readonly<{ taints?: Taint[] }> }>;

/** Images are pulled before the token is last used. */
const TOKEN_LASTS_MS = 30 * 60_000;

/** A node has one token at most, which any host of the control plane can find. */
const tokenIdOf = (node: string): string => sha256(node).slice(0, 6);
const tokenName = (node: string): string => `bootstrap-token-${tokenIdOf(node)}`;
const tokenPath = (node: string): string => `${SYSTEM_OBJECTS}/secrets/${tokenName(node)}`;

export const invite: Step = async ({ places, operation, signal }) => {
  const { node, roles, version } = operation;
  const api = await apiServerAt(places);
  const isControlPlane = roles.includes(CONTROL_PLANE);
  const pki: Record<string, string> = {};
  // They travel sealed with the invitation. kubeadm's own way is a Secret in the cluster, which can expire meanwhile.
  for (const name of isControlPlane ? SHARED_PKI : ["ca.crt"])
    pki[name] = await readFile(join(places.folder, "pki", name), "utf8");
  if (isControlPlane) {
    const current = versionIn(await readClusterConfig(api, signal));
    if (compareVersions(version, current) < 0) throw new Error(`${version} is lower than the cluster's ${current}`);
    await ensureCertificateBindings(api, signal);
    await publishClusterConfig(api, operation, signal, version);
  }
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
  return JSON.stringify({ token: `${tokenIdOf(node)}.${secret}`, pki } satisfies Invitation);
};

/** Labels and taints that others have set stay. */
async function labelAndTaint(api: ApiServer, operation: NodeOperation, signal: AbortSignal): Promise<void> {
  const { node: name, bootstrap, previousBootstrap } = operation;
  const dropped = Object.keys(previousBootstrap?.nodeLabels ?? {}).map((key) => [key, null]);
  const labels: object = { ...Object.fromEntries(dropped), ...bootstrap?.nodeLabels };
  if (Object.keys(labels).length > 0) await api.patch(nodePath(name), { metadata: { labels } }, signal);

  const wanted = bootstrap?.taints ?? [];
  const before = previousBootstrap?.taints ?? [];
  const node = wanted.length + before.length > 0 && (await api.ifThere<Node>(nodePath(name), { signal }));
  if (!node) return;
  const others = (node.spec.taints ?? []).filter(
    (taint) => ![...wanted, ...before].some(({ key, effect }) => key === taint.key && effect === taint.effect),
  );
  // The list is replaced as a whole, so it must not have changed since.
  const metadata = { resourceVersion: node.metadata.resourceVersion };
  await api.patch(nodePath(name), { metadata, spec: { taints: [...others, ...wanted] } }, signal);
}

export const settle: Step = async ({ places, operation, signal }) => {
  const api = await apiServerAt(places);
  await api.remove(tokenPath(operation.node), signal);
  await labelAndTaint(api, operation, signal);
  await untilCriticalPodsRun(api, operation.node, signal);
};

export const deleteNode: Step = async ({ places, operation: { node }, signal }) => {
  const api = await apiServerAt(places);
  await api.remove(tokenPath(node), signal);
  await api.remove(nodePath(node), signal);
};
