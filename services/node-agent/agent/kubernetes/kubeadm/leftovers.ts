// What `kubeadm reset` leaves on a host: copies of etcd's data, and the files of the pod network.
import { lstat, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { namesIn, readJson, unlessMissing } from "../../../../../libs/base/files.js";
import { CNI_PATH } from "../../drivers/pod-network/configs.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { type Container, flagOf } from "./control-plane-pods.js";
import { notePaths, writeNote } from "./node-notes.js";
import { manifestPath } from "./static-pods.js";
import { kubeadmTempFolder } from "./upgrade-copies.js";

export type Leftovers = Readonly<{
  clusterUid: string;
  /** The folders of the host that etcd writes to. Restores keep their copies in there too. */
  etcdFolders: readonly string[];
  /** When the host became a node. */
  joinedAtMs: number;
}>;

type Mount = Readonly<{ name: string; mountPath: string }>;
type EtcdPod = Readonly<{
  containers: (Container & Readonly<{ volumeMounts?: Mount[] }>)[];
  volumes?: { name: string; hostPath?: { path: string } }[];
}>;

const notePath = ({ stateDir }: NodePlaces): string => join(stateDir, "leftovers.json");

/** Where a path of etcd's container is on the host. Undefined if it is not on the host. */
function onHost({ containers, volumes = [] }: EtcdPod, path: string): string | undefined {
  const [mount] = (containers[0]?.volumeMounts ?? [])
    .filter(({ mountPath }) => join(path, "/").startsWith(join(mountPath, "/")))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const hostPath = volumes.find(({ name }) => name === mount?.name)?.hostPath?.path;
  return mount && hostPath && join(hostPath, path.slice(mount.mountPath.length));
}

async function findEtcdFolders(places: NodePlaces): Promise<string[]> {
  const pod = (await unlessMissing(readYaml<{ spec: EtcdPod }>(manifestPath(places, "etcd"))))?.spec;
  const [container] = pod?.containers ?? [];
  if (pod === undefined || container === undefined) return [];
  // The write-ahead log has the recent writes in full, and may be on a disk of its own.
  const paths = ["data-dir", "wal-dir"].flatMap((flag) => flagOf(container, flag) || []);
  const kubeadmsOwn = pod.volumes?.find(({ name }) => name === "etcd-data")?.hostPath?.path;
  return [kubeadmsOwn, ...paths.map((path) => onHost(pod, path))].flatMap((folder) => folder || []);
}

/** An adopted node has no note of its start, but nothing rewrites the CA's certificate after a join. */
async function findJoinedAtMs(places: NodePlaces): Promise<number> {
  const paths = [notePaths(places).begun, join(places.folder, "pki/ca.crt")];
  const found = await Promise.all(paths.map((path) => unlessMissing(lstat(path))));
  return Math.min(Date.now(), ...found.flatMap((stats) => stats?.mtimeMs ?? []));
}

/** kubeadm removes the files that tell all this, so it is written down for a reset that is cut short after that. */
export async function noteLeftovers(places: NodePlaces, clusterUid: string): Promise<Leftovers> {
  const earlier = await readLeftovers(places, clusterUid);
  const leftovers = {
    clusterUid,
    etcdFolders: [...new Set([...(earlier?.etcdFolders ?? []), ...(await findEtcdFolders(places))])],
    joinedAtMs: Math.min(earlier?.joinedAtMs ?? Number.POSITIVE_INFINITY, await findJoinedAtMs(places)),
  };
  await writeNote(places, notePath(places), JSON.stringify(leftovers));
  return leftovers;
}

/** Undefined unless a reset for this cluster has begun. */
export async function readLeftovers(places: NodePlaces, clusterUid: string): Promise<Leftovers | undefined> {
  const leftovers = await readJson<Leftovers>(notePath(places));
  return leftovers?.clusterUid === clusterUid ? leftovers : undefined;
}

/** The folder itself stays, as it may be a mount point. */
async function emptyFolder(folder: string): Promise<void> {
  for (const name of await namesIn(folder)) await rm(join(folder, name), { recursive: true, force: true });
}

/** The runtime takes the first configuration by name, so one that is left would win on the host's next use. */
async function removeCniFiles(folder: string, sinceMs: number, keptPaths: readonly string[]): Promise<void> {
  for (const entry of (await unlessMissing(readdir(folder, { withFileTypes: true }))) ?? []) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) await removeCniFiles(path, sinceMs, keptPaths);
    else if (!keptPaths.includes(path) && (await lstat(path)).mtimeMs >= sinceMs) await rm(path, { force: true });
  }
}

/** `declaredPaths` are the files of the host's profiles. They stay, and so do CNI files from before it was a node. */
export async function removeLeftovers(
  places: NodePlaces,
  { etcdFolders, joinedAtMs }: Leftovers,
  declaredPaths: readonly string[],
): Promise<void> {
  for (const folder of [...etcdFolders, kubeadmTempFolder(places)]) await emptyFolder(folder);
  // The pod network's driver would write its own file again, and removes it itself once the host is no node.
  const ofDriver = join(places.cniFolder, basename(CNI_PATH));
  await removeCniFiles(places.cniFolder, joinedAtMs, [...declaredPaths, ofDriver]);
}
