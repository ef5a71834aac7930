import type { ClusterView, Host } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { CONTROL_PLANE, GROUP_LABEL } from "../../api/labels.js";
import { isConnected } from "../machine/spare-hosts.js";

/**
 * Returns what a connected host of the control plane reports about its cluster. A worker's report is not trusted: it
 * runs anyone's pods, and could claim to be on the control plane.
 */
export function viewFrom(host: Whole<Host> | undefined): ClusterView | undefined {
  if (host?.metadata.labels[GROUP_LABEL] !== CONTROL_PLANE || !isConnected(host)) return undefined;
  return host.status.kubernetes?.cluster;
}

export function latestView(hosts: readonly (Whole<Host> | undefined)[]): ClusterView | undefined {
  const views = hosts.flatMap((host) => viewFrom(host) ?? []);
  const [newest] = views.toSorted((a, b) => Number(b.since) - Number(a.since));
  return newest;
}
