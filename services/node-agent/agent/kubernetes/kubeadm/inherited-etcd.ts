// A volume that passes from one control-plane machine to the next can hold the data of the member that has left.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { StepContext } from "../step.js";
import { manifestPath } from "./static-pods.js";

const KUBEADM_DATA_DIR = "/var/lib/etcd";

/**
 * Removes an earlier member's data before a join. With that data, kubeadm refuses to join and etcd refuses to start.
 * Nothing is lost, as a new member gets all its data from the others.
 */
export async function removeInheritedEtcd({
  places,
  operation,
}: Pick<StepContext, "places" | "operation">): Promise<void> {
  // Once there is a manifest, the data is this member's own, from an earlier try.
  if (!operation.force || existsSync(manifestPath(places, "etcd"))) return;
  const flags = operation.bootstrap?.etcd?.extraArgs ?? {};
  await rm(join(flags["data-dir"] || KUBEADM_DATA_DIR, "member"), { recursive: true, force: true });
}
