import type { ClusterView, Host } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { CONTROL_PLANE, GROUP_LABEL } from "../../api/labels.js";
import { isConnected } from "../machine/spare-hosts.js";

/** A worker's word is not taken: it runs anyone's pods, and could say that it is on the control plane. */
export function viewFrom(host: Whole<Host> | undefined): ClusterView | undefined {
  return host?.metadata.labels[GROUP_LABEL] === CONTROL_PLANE && isConnected(host)
    ? host.status.kubernetes?.cluster
    : undefined;
}

export function latestView(hosts: readonly (Whole<Host> | undefined)[]): ClusterView | undefined {
  return hosts.flatMap((host) => viewFrom(host) ?? []).sort((a, b) => Number(b.since) - Number(a.since))[0];
}
