// Reports when a node's certificates expire, and renews them.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "node:tls";
import type { NodeCertificate } from "../../../../../libs/api/index.js";
import { parseAddress } from "../../../../../libs/base/address.js";
import { readText, replaceFile } from "../../../../../libs/base/files.js";
import { pinOf } from "../../../../../libs/pki/join-token.js";
import { type NodePlaces, ownServerUrl, readKubeconfig } from "../clients/places.js";
import { runKubeadm } from "../kubeadm/kubeadm.js";
import { restartKubelet } from "../kubeadm/kubelet.js";
import {
  COMPONENTS,
  componentProcesses,
  isControlPlane,
  touchManifest,
  untilRestarted,
} from "../kubeadm/static-pods.js";
import type { NodeStep, StepContext } from "../step.js";

const AUTHORITIES = ["pki/ca.crt", "pki/front-proxy-ca.crt", "pki/etcd/ca.crt"];
/** The certificates that kubeadm renews, and the kubeconfigs that hold one. */
const LEAVES = [
  "pki/apiserver.crt",
  "pki/apiserver-kubelet-client.crt",
  "pki/apiserver-etcd-client.crt",
  "pki/front-proxy-client.crt",
  "pki/etcd/server.crt",
  "pki/etcd/peer.crt",
  "pki/etcd/healthcheck-client.crt",
  "admin.conf",
  "super-admin.conf",
  "controller-manager.conf",
  "scheduler.conf",
];
const KUBELET_KUBECONFIG = "kubelet.conf";
/** The client certificate that the kubelet renews by itself. */
const ROTATED_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const EMBEDDED_CREDENTIALS = /client-(certificate|key)-data: .*/g;

/** An old kubeadm wrote the first certificate into the kubelet's kubeconfig, where nothing ever renews it. */
async function hasStaleKubelet({ folder }: NodePlaces): Promise<boolean> {
  if (!existsSync(ROTATED_CERTIFICATE)) return false;
  const kubeconfig = (await readText(join(folder, KUBELET_KUBECONFIG))) ?? "";
  return kubeconfig.search(EMBEDDED_CREDENTIALS) >= 0;
}

async function describeCertificate(places: NodePlaces, name: string, isRenewable: boolean): Promise<NodeCertificate> {
  const path = join(places.folder, name);
  const pem = name.endsWith(".conf")
    ? (await readKubeconfig(places, name)).credentials.certificate
    : await readFile(path);
  const expiresAt = new Date(new X509Certificate(pem).validTo);
  // kubeadm dates a certificate from the start of its CA, so only the file's time says when it was issued.
  const lifetimeMs = Math.max(0, expiresAt.getTime() - (await stat(path)).mtimeMs);
  // Renewal is due when a third of the lifetime is left.
  const renewAt = new Date(expiresAt.getTime() - Math.round(lifetimeMs / 3));
  return { name, expiresAt, renewAt: isRenewable ? renewAt : undefined };
}

/** Lists the node's certificates, the next to be renewed first. One that is missing or is being written is left out. */
export async function readCertificates(places: NodePlaces): Promise<NodeCertificate[]> {
  const canSign = existsSync(join(places.folder, "pki/ca.key"));
  const described = await Promise.allSettled([
    ...AUTHORITIES.map((name) => describeCertificate(places, name, false)),
    ...LEAVES.map((name) => describeCertificate(places, name, canSign)),
    hasStaleKubelet(places).then((isStale) => describeCertificate(places, KUBELET_KUBECONFIG, isStale)),
  ]);
  const dueMs = ({ renewAt }: NodeCertificate): number => renewAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
  return described
    .flatMap((each) => (each.status === "fulfilled" ? each.value : []))
    .sort((a, b) => dueMs(a) - dueMs(b));
}

/** Computes the hash of the public key of the CA that the node's kubelet trusts. */
export async function caHashOf(places: NodePlaces): Promise<string> {
  const { credentials } = await readKubeconfig(places, KUBELET_KUBECONFIG);
  return `sha256:${pinOf(credentials.ca)}`;
}

/** Rejects unless this host's API server presents the certificate that is on disk. */
async function checkServed({ places, signal }: StepContext): Promise<void> {
  const own = new X509Certificate(await readFile(join(places.folder, "pki/apiserver.crt")));
  const { host, port } = parseAddress((await ownServerUrl(places)).replace("https://", ""));
  const socket = connect({ host, port, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal });
    if (socket.getPeerX509Certificate()?.fingerprint256 !== own.fingerprint256)
      throw new Error("the API server does not serve the new pki/apiserver.crt; see to its --tls-cert-file");
  } finally {
    socket.destroy();
  }
}

/** Renews the node's certificates, and restarts the components that use them. */
export const renew: NodeStep = async (context) => {
  const { places } = context;
  if (await hasStaleKubelet(places)) {
    const path = join(places.folder, KUBELET_KUBECONFIG);
    await replaceFile(
      path,
      (await readFile(path, "utf8")).replace(EMBEDDED_CREDENTIALS, `client-$1: ${ROTATED_CERTIFICATE}`),
    );
    await restartKubelet(context);
  }
  if (!isControlPlane(places)) return;

  await runKubeadm(context, { args: ["certs", "renew", "all"] });
  const before = await componentProcesses();
  for (const name of COMPONENTS) await touchManifest(places, name);
  await untilRestarted(context, COMPONENTS, before);
  await checkServed(context);
};
