// Each agent of the control plane reports the Nodes as it last saw them. One that has just come back may report how they
// were minutes ago, and with a clock that is ahead, its report passes for the latest.
import { deepEqual } from "fast-equals";
import { conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { ConditionStatus, type NodeStatus } from "../../../libs/api/index.js";
import { viewFrom } from "../../../libs/kubernetes/view.js";
import type { Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";

/** Long enough for an agent that is behind to catch up. */
const NODE_GONE_AFTER_MS = 60_000;

function statusesOf(node: NodeStatus | undefined): string[] | undefined {
  return node?.conditions.map(({ type, status }) => `${type} ${status}`).sort();
}

/** Whether what is known of a machine's Node is too uncertain to destroy the machine for it. */
export function isNodeInDoubt(pass: Pass, { machine, name, node }: Member): boolean {
  if (machine.status.version === "") return false;
  const views = pass.state.hosts.flatMap((host) => viewFrom(host) ?? []);
  const seen = views.map(({ nodes }) => statusesOf(nodes.find((other) => other.name === name)));
  if (seen.some((statuses) => !deepEqual(statuses, statusesOf(node)))) return true;
  if (node !== undefined) return false;

  const membership = conditionOf(machine, MEMBER);
  const missingSinceMs = membership?.status === ConditionStatus.FALSE ? Number(membership.since) : pass.nowMs;
  return !pass.hasPassed(missingSinceMs + NODE_GONE_AFTER_MS);
}
