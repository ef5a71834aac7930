import type { Goal } from "../driver.js";
import type { FileStore } from "../host/file-store.js";

/**
 * Whether the host is a node outside oakum's clusters, such as a released one. Such a node still needs the network that
 * it has, so the agent must leave that alone.
 */
export async function keepsItsNetwork(
  { files }: Readonly<{ files: FileStore }>,
  { nodeNetwork, returning }: Pick<Goal, "nodeNetwork" | "returning">,
): Promise<boolean> {
  if (nodeNetwork !== undefined || returning) return false;
  return (await files.observe("/etc/kubernetes/kubelet.conf")).type !== "missing";
}
