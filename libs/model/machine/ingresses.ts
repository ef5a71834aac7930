import type { Ingress } from "../../api/index.js";

export const VIA_PROVIDER = "provider";

/** Lists the groups whose hosts run an ingress's balancer. By default these are the groups that it leads to. */
export function balancerGroupsOf({ via, balancers, groups }: Ingress): string[] {
  if (via === VIA_PROVIDER) return [];
  return balancers.length > 0 ? balancers : groups;
}

/** Whether a group's machines get connections from any of the ingresses, or run one. */
export function hasPartIn(ingresses: readonly Ingress[], group: string): boolean {
  return ingresses.some((ingress) => [...ingress.groups, ...balancerGroupsOf(ingress)].includes(group));
}
