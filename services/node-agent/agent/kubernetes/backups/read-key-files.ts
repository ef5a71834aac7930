import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { unlessMissing } from "../../../../../libs/base/files.js";
import { ENCRYPTION_CONFIG, type KeyFiles, SHARED_PKI } from "../../../../../libs/model/kubernetes/key-files.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { flagOf, type PodManifest } from "../kubeadm/pod-manifest.js";

/** The flag names a path inside the API server's container, which a mount may take from elsewhere on the host. */
async function findEncryptionConfig({ folder }: NodePlaces): Promise<string | undefined> {
  const pod = await unlessMissing(readYaml<PodManifest>(join(folder, "manifests/kube-apiserver.yaml")));
  const container = pod?.spec.containers[0];
  const path = container && flagOf(container, "encryption-provider-config");
  if (!path) return undefined;

  const mounts = (container.volumeMounts ?? []).filter(({ mountPath }) => !relative(mountPath, path).startsWith(".."));
  const [innermost] = mounts.sort((a, b) => b.mountPath.length - a.mountPath.length);
  if (innermost === undefined) return undefined;
  const hostPath = pod.spec.volumes?.find(({ name }) => name === innermost.name)?.hostPath?.path;
  return hostPath && join(hostPath, relative(innermost.mountPath, path));
}

/**
 * Reads the cluster's keys, which are backed up with each snapshot. A file that the host lacks is left out. For
 * example, a cluster with an external CA has no `ca.key`.
 */
export async function readKeyFiles(places: NodePlaces): Promise<KeyFiles> {
  const paths = new Map(SHARED_PKI.map((name) => [`pki/${name}`, join(places.folder, "pki", name)]));
  const encryptionConfig = await findEncryptionConfig(places);
  if (encryptionConfig) paths.set(ENCRYPTION_CONFIG, encryptionConfig);

  const files: Record<string, Buffer> = {};
  for (const [name, path] of paths) {
    const content = await unlessMissing(readFile(path));
    if (content) files[name] = content;
  }
  return files;
}
