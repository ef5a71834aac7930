import type { Taint } from "../../api/index.js";
import { WORKER } from "../../api/labels.js";

const CONTROL_PLANE_TAINT: Taint = { key: "node-role.kubernetes.io/control-plane", value: "", effect: "NoSchedule" };

/** All that a node has, given its class's. */
export function taintsOf(roles: readonly string[], declared: readonly Taint[]): Taint[] {
  return [...(roles.includes(WORKER) ? [] : [CONTROL_PLANE_TAINT]), ...declared];
}
