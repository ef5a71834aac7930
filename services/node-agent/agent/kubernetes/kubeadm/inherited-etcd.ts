// A volume that passes from one control-plane machine to the next can hold the data of the member that has left.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { StepContext } from "../step.js";
import { manifestPath } from "./static-pods.js";

const KUBEADM_DATA_DIR = "/var/lib/etcd";

/** A new member gets all its data from the others. With an earlier member's, kubeadm refuses to join and etcd to start. */
export async function removeInheritedEtcd({
  places,
  operation,
}: Pick<StepContext, "places" | "operation">): Promise<void> {
  // Once there is a manifest, the data is this member's own, from an earlier try.
  if (!operation.force || existsSync(manifestPath(places, "etcd"))) return;
  const flags = operation.bootstrap?.etcd?.extraArgs ?? {};
  await rm(join(flags["data-dir"] || KUBEADM_DATA_DIR, "member"), { recursive: true, force: true });
}
