import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { unlessMissing } from "../../../../../libs/base/files.js";
import { ENCRYPTION_CONFIG, type KeyFiles, SHARED_PKI } from "../../../../../libs/model/kubernetes/key-files.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { type Container, flagOf } from "../kubeadm/control-plane-pods.js";

type Mount = Readonly<{ name: string; mountPath: string }>;
type Volume = Readonly<{ name: string; hostPath?: { path: string } }>;
type Pod = Readonly<{ spec: { containers: (Container & { volumeMounts?: Mount[] })[]; volumes?: Volume[] } }>;

/** The flag names a path inside the API server's container, which a mount may take from elsewhere on the host. */
async function findEncryptionConfig({ folder }: NodePlaces): Promise<string | undefined> {
  const pod = await unlessMissing(readYaml<Pod>(join(folder, "manifests/kube-apiserver.yaml")));
  const container = pod?.spec.containers[0];
  const path = container && flagOf(container, "encryption-provider-config");
  if (!path) return undefined;
  const [mount] = (container.volumeMounts ?? [])
    .filter(({ mountPath }) => !relative(mountPath, path).startsWith(".."))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const source = pod.spec.volumes?.find(({ name }) => name === mount?.name)?.hostPath?.path;
  return mount && source && join(source, relative(mount.mountPath, path));
}

/** A file that the host lacks is left out: a cluster with an external CA has no `ca.key`. */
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
