import type { Goal } from "../driver.js";
import type { FileStore } from "../host/file-store.js";

/** A node that is no member of any of oakum's clusters, such as a released one, still needs the network that it has. */
export async function keepsItsNetwork(
  { files }: Readonly<{ files: FileStore }>,
  { nodeNetwork, returning }: Pick<Goal, "nodeNetwork" | "returning">,
): Promise<boolean> {
  if (nodeNetwork !== undefined || returning) return false;
  return (await files.observe("/etc/kubernetes/kubelet.conf")).type !== "missing";
}
