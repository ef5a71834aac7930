import { NodeAction } from "../../api/index.js";

/** A drain changes nothing on the host that asks for it, and a hold on the only control-plane host may be what wants one. */
export const runsOnHeldHost = (action: NodeAction): boolean =>
  action === NodeAction.DRAIN || action === NodeAction.UNCORDON;
