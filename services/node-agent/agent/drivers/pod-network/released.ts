import type { Goal } from "../driver.js";
import type { FileStore } from "../host/file-store.js";

type HostFiles = Readonly<{ files: FileStore }>;

/** Whether the host is a node of some cluster, be it one of oakum's or not, and is not being given back. */
export async function staysNode({ files }: HostFiles, { returning }: Pick<Goal, "returning">): Promise<boolean> {
  return !returning && (await files.observe("/etc/kubernetes/kubelet.conf")).type !== "missing";
}

/**
 * Whether the host is a node outside oakum's clusters, such as a released one. Such a node still needs the network that
 * it has, so the agent must leave that alone.
 */
export async function keepsItsNetwork(
  system: HostFiles,
  goal: Pick<Goal, "nodeNetwork" | "returning">,
): Promise<boolean> {
  return goal.nodeNetwork === undefined && (await staysNode(system, goal));
}
