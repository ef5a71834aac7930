import { conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { durationMs } from "../../../libs/manifest/units.js";
import type { ClusterProvisioner } from "./provisioner.js";

const DEFAULT_DRAIN_MS = 3_000;

/** Groups of hosts with no Kubernetes. */
export const plain: ClusterProvisioner = {
  join: () => ({ done: true }),
  upgrade: () => ({ done: true }),
  disband: () => ({ done: true }),
  membership: () => undefined,

  /** Whoever sends requests to ready machines needs a moment to see that this one no longer is. */
  leave({ pass, group: { settings }, member: { machine, connected } }) {
    if (!connected || machine.status.firstReadyAt === undefined) return { done: true };
    const unreadySince = conditionOf(machine, MEMBER)?.since;
    const graceMs = settings.drainTimeout
      ? durationMs(settings.drainTimeout)
      : machine.status.simulated
        ? 0
        : DEFAULT_DRAIN_MS;
    return { done: graceMs === 0 || (unreadySince !== undefined && pass.hasPassed(unreadySince.getTime() + graceMs)) };
  },
};
