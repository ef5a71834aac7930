import type { Taint } from "../../api/index.js";
import { WORKER } from "../../api/labels.js";

const CONTROL_PLANE_TAINT: Taint = { key: "node-role.kubernetes.io/control-plane", value: "", effect: "NoSchedule" };

/** Returns a node's taints: those of its class, and the control plane's unless the node is also a worker. */
export function taintsOf(roles: readonly string[], declared: readonly Taint[]): Taint[] {
  return roles.includes(WORKER) ? [...declared] : [CONTROL_PLANE_TAINT, ...declared];
}
