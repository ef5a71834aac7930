// A machine's followers are the hosts that have it among their `peers`. It is not destroyed while they still list it.
import { CONNECTED, conditionOf } from "../../api/conditions.js";
import { ConditionStatus, type Host } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";

/**
 * Says what a leaving machine waits for, or returns undefined once its followers have dropped it. One whose own agent
 * is silent waits for nobody. It is likely dead, and so may a follower be, whose repair would then wait for this one.
 */
export function whyStillListed(host: Whole<Host> | undefined): string | undefined {
  const standing = host?.status.asPeer;
  if (host === undefined || standing === undefined || standing.droppedAt) return undefined;
  if (conditionOf(host, CONNECTED)?.status !== ConditionStatus.TRUE) return undefined;
  return `${standing.awaited.join(", ") || "other hosts"} must first drop ${host.metadata.name} from their peers`;
}
