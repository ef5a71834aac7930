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
import type { Step, StepContext } from "../step.js";

const AUTHORITIES = ["ca", "front-proxy-ca", "etcd/ca"].map((name) => `pki/${name}.crt`);
/** Those that kubeadm renews. */
const LEAVES = [
  ...["apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client"].map(
    (name) => `pki/${name}.crt`,
  ),
  ...["server", "peer", "healthcheck-client"].map((name) => `pki/etcd/${name}.crt`),
  ...["admin", "super-admin", "controller-manager", "scheduler"].map((name) => `${name}.conf`),
];
const KUBELET = "kubelet.conf";
/** The kubelet renews this one by itself. */
const ROTATED = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const EMBEDDED = /client-(certificate|key)-data: .*/g;

/** An old kubeadm wrote the first certificate into the kubelet's kubeconfig, where nothing ever renews it. */
async function hasStaleKubelet({ folder }: NodePlaces): Promise<boolean> {
  return existsSync(ROTATED) && ((await readText(join(folder, KUBELET))) ?? "").search(EMBEDDED) >= 0;
}

async function describe(places: NodePlaces, name: string, isRenewable: boolean): Promise<NodeCertificate> {
  const path = join(places.folder, name);
  const pem = name.endsWith(".conf")
    ? (await readKubeconfig(places, name)).credentials.certificate
    : await readFile(path);
  const expiresAt = new Date(new X509Certificate(pem).validTo);
  // kubeadm starts a certificate when its CA starts, so only the file says when it was made.
  const lifeMs = Math.max(0, expiresAt.getTime() - (await stat(path)).mtimeMs);
  return { name, expiresAt, renewAt: isRenewable ? new Date(expiresAt.getTime() - Math.round(lifeMs / 3)) : undefined };
}

/** One that is missing, or is being written, is left out. */
export async function readCertificates(places: NodePlaces): Promise<NodeCertificate[]> {
  const canSign = existsSync(join(places.folder, "pki/ca.key"));
  const described = await Promise.allSettled([
    ...AUTHORITIES.map((name) => describe(places, name, false)),
    ...LEAVES.map((name) => describe(places, name, canSign)),
    hasStaleKubelet(places).then((isStale) => describe(places, KUBELET, isStale)),
  ]);
  const dueMs = ({ renewAt }: NodeCertificate): number => renewAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
  return described
    .flatMap((each) => (each.status === "fulfilled" ? each.value : []))
    .sort((a, b) => dueMs(a) - dueMs(b));
}

export async function caHashOf(places: NodePlaces): Promise<string> {
  return `sha256:${pinOf((await readKubeconfig(places, KUBELET)).credentials.ca)}`;
}

async function checkServed({ places, signal }: StepContext): Promise<void> {
  const own = new X509Certificate(await readFile(join(places.folder, "pki/apiserver.crt")));
  const socket = connect({
    ...parseAddress((await ownServerUrl(places)).replace("https://", "")),
    rejectUnauthorized: false,
  });
  try {
    await once(socket, "secureConnect", { signal });
    if (socket.getPeerX509Certificate()?.fingerprint256 !== own.fingerprint256)
      throw new Error("the API server does not serve the new pki/apiserver.crt; see to its --tls-cert-file");
  } finally {
    socket.destroy();
  }
}

export const renew: Step = async (context) => {
  const { places } = context;
  if (await hasStaleKubelet(places)) {
    const path = join(places.folder, KUBELET);
    await replaceFile(path, (await readFile(path, "utf8")).replace(EMBEDDED, `client-$1: ${ROTATED}`));
    await restartKubelet(context);
  }
  if (!isControlPlane(places)) return;
  await runKubeadm(context, { args: ["certs", "renew", "all"] });
  const before = await componentProcesses();
  for (const name of COMPONENTS) await touchManifest(places, name);
  await untilRestarted(context, COMPONENTS, before);
  await checkServed(context);
};
