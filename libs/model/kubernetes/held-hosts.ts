import { NodeAction } from "../../api/index.js";

/**
 * Whether a held host still runs an action. A drain changes nothing on the host that runs it, and the host that is
 * being drained for a hold may be the only one of the control plane.
 */
export const runsOnHeldHost = (action: NodeAction): boolean =>
  action === NodeAction.DRAIN || action === NodeAction.UNCORDON;
