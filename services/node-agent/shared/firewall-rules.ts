// What the hub and the agent both know about a firewall's rules.
import type { Firewall } from "../../../libs/api/index.js";

/** Whether any rule lets in the members of the host's cluster. */
export function usesCluster(firewall: Firewall | undefined): boolean {
  return Object.values(firewall?.allow ?? {}).some((rule) => rule.fromCluster);
}

/** The names of the rules that a Kubernetes node gets automatically start with this. */
export const NODE_RULE_PREFIX = "kubernetes.";

export const SSH_RULE = `${NODE_RULE_PREFIX}ssh`;
