// Each agent of the control plane reports the Nodes as it last saw them. One that has just come back may report how
// they were minutes ago, and with a clock that is ahead, its report passes for the latest.
import { deepEqual } from "fast-equals";
import { conditionOf, MEMBER } from "../../../../../libs/api/conditions.js";
import { ConditionStatus, type NodeStatus } from "../../../../../libs/api/index.js";
import type { Member } from "../facts/facts.js";

/** A Node must be missing for this long, which lets an agent that is behind catch up. */
const NODE_GONE_AFTER_MS = 60_000;

function statusesOf(node: NodeStatus | undefined): string[] | undefined {
  return node?.conditions.map(({ type, status }) => `${type} ${status}`).sort();
}

/**
 * Until when what is known of a machine's Node is too uncertain to destroy the machine for it. This is zero if there is
 * no doubt, and infinite for as long as the agents disagree.
 */
export function nodeInDoubtUntilMs({ machine, node, nodeReports, hasBeenNode }: Member, nowMs: number): number {
  if (!hasBeenNode) return 0;
  const agentsDisagree = nodeReports.some((report) => !deepEqual(statusesOf(report), statusesOf(node)));
  if (agentsDisagree) return Number.POSITIVE_INFINITY;
  if (node !== undefined) return 0;

  const membership = conditionOf(machine, MEMBER);
  const missingSince = membership?.status === ConditionStatus.FALSE ? membership.since : undefined;
  return (missingSince?.getTime() ?? nowMs) + NODE_GONE_AFTER_MS;
}
