// Removes what `kubeadm reset` leaves on a host: copies of etcd's data, and the files of the pod network.
import { lstat, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { namesIn, readJson, unlessMissing } from "../../../../../libs/base/files.js";
import { CNI_PATH } from "../../drivers/pod-network/configs.js";
import type { NodePlaces } from "../clients/places.js";
import { notePaths, writeNote } from "./node-notes.js";
import { flagOf, type PodManifest } from "./pod-manifest.js";
import { readManifest } from "./static-pods.js";
import { kubeadmTempFolder } from "./upgrade-copies.js";

export type Leftovers = Readonly<{
  clusterUid: string;
  /** The folders on the host that etcd writes to. Restores keep their copies there too. */
  etcdFolders: readonly string[];
  /** When the host became a node. */
  joinedAtMs: number;
}>;

const notePath = ({ stateDir }: NodePlaces): string => join(stateDir, "leftovers.json");

/** Maps a path in etcd's container to the host. Returns undefined if no folder of the host is mounted there. */
function toHostPath({ containers, volumes = [] }: PodManifest["spec"], path: string): string | undefined {
  const [mount] = (containers[0]?.volumeMounts ?? [])
    .filter(({ mountPath }) => join(path, "/").startsWith(join(mountPath, "/")))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  const hostPath = volumes.find(({ name }) => name === mount?.name)?.hostPath?.path;
  return mount && hostPath && join(hostPath, path.slice(mount.mountPath.length));
}

async function findEtcdFolders(places: NodePlaces): Promise<string[]> {
  const pod = (await unlessMissing(readManifest(places, "etcd")))?.spec;
  const [container] = pod?.containers ?? [];
  if (pod === undefined || container === undefined) return [];
  // The write-ahead log has the recent writes in full, and may be on a disk of its own.
  const paths = ["data-dir", "wal-dir"].flatMap((flag) => flagOf(container, flag) || []);
  const dataVolume = pod.volumes?.find(({ name }) => name === "etcd-data")?.hostPath?.path;
  return [dataVolume, ...paths.map((path) => toHostPath(pod, path))].flatMap((folder) => folder || []);
}

/** An adopted node has no note of its join, so the age of the CA's certificate is used. Nothing rewrites that file. */
async function findJoinedAtMs(places: NodePlaces): Promise<number> {
  const paths = [notePaths(places).begun, join(places.folder, "pki/ca.crt")];
  const found = await Promise.all(paths.map((path) => unlessMissing(lstat(path))));
  return Math.min(Date.now(), ...found.flatMap((stats) => stats?.mtimeMs ?? []));
}

/**
 * Records the leftovers before kubeadm removes the files that name them, in case the reset is interrupted after that.
 */
export async function recordLeftovers(places: NodePlaces, clusterUid: string): Promise<Leftovers> {
  const earlier = await readLeftovers(places, clusterUid);
  const leftovers = {
    clusterUid,
    etcdFolders: [...new Set([...(earlier?.etcdFolders ?? []), ...(await findEtcdFolders(places))])],
    joinedAtMs: Math.min(earlier?.joinedAtMs ?? Number.POSITIVE_INFINITY, await findJoinedAtMs(places)),
  };
  await writeNote(places, notePath(places), JSON.stringify(leftovers));
  return leftovers;
}

/** Resolves to undefined unless a reset for this cluster has begun. */
export async function readLeftovers(places: NodePlaces, clusterUid: string): Promise<Leftovers | undefined> {
  const leftovers = await readJson<Leftovers>(notePath(places));
  return leftovers?.clusterUid === clusterUid ? leftovers : undefined;
}

/** The folder itself stays, as it may be a mount point. */
async function emptyFolder(folder: string): Promise<void> {
  for (const name of await namesIn(folder)) await rm(join(folder, name), { recursive: true, force: true });
}

/** The runtime uses the first CNI file by name, so a file that is left would win when the host next joins a cluster. */
async function removeCniFiles(folder: string, sinceMs: number, keptPaths: readonly string[]): Promise<void> {
  for (const entry of (await unlessMissing(readdir(folder, { withFileTypes: true }))) ?? []) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) await removeCniFiles(path, sinceMs, keptPaths);
    else if (!keptPaths.includes(path) && (await lstat(path)).mtimeMs >= sinceMs) await rm(path, { force: true });
  }
}

/**
 * `declaredPaths` are the files of the host's profiles. They are kept, as are CNI files from before the host joined.
 */
export async function removeLeftovers(
  places: NodePlaces,
  { etcdFolders, joinedAtMs }: Leftovers,
  declaredPaths: readonly string[],
): Promise<void> {
  for (const folder of [...etcdFolders, kubeadmTempFolder(places)]) await emptyFolder(folder);
  // The pod network's driver would write its own file again, and removes it itself once the host is no node.
  const driverFile = join(places.cniFolder, basename(CNI_PATH));
  await removeCniFiles(places.cniFolder, joinedAtMs, [...declaredPaths, driverFile]);
}
