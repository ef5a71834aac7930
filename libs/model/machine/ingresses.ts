import type { Ingress } from "../../api/index.js";

export const VIA_PROVIDER = "provider";

export function balancerGroupsOf({ via, balancers, groups }: Ingress): string[] {
  return via === VIA_PROVIDER ? [] : balancers.length > 0 ? balancers : groups;
}

/** Whether a group's machines get connections from any of the ingresses, or run one. */
export function hasPartIn(ingresses: readonly Ingress[], group: string): boolean {
  return ingresses.some((ingress) => [...ingress.groups, ...balancerGroupsOf(ingress)].includes(group));
}
