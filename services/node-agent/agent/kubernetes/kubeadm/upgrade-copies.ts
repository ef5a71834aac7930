// Removes the copies that kubeadm makes during each upgrade and never removes itself. Those of etcd hold every Secret.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn } from "../../../../../libs/base/files.js";
import type { NodePlaces } from "../clients/places.js";

export const kubeadmTempFolder = ({ folder }: NodePlaces): string => join(folder, "tmp");

async function removeCopies(places: NodePlaces, prefix: string): Promise<void> {
  const folder = kubeadmTempFolder(places);
  for (const name of await namesIn(folder))
    if (name.startsWith(prefix)) await rm(join(folder, name), { recursive: true, force: true });
}

/** Call this only after an upgrade has succeeded. Until then, an administrator needs the copies to restore the node. */
export const pruneUpgradeCopies = (places: NodePlaces): Promise<void> => removeCopies(places, "kubeadm-");

/** Call this only when the host's etcd is known to serve. Each retry of a failing upgrade would add a whole copy. */
export const pruneEtcdCopies = (places: NodePlaces): Promise<void> => removeCopies(places, "kubeadm-backup-etcd");
