import { randomUUID } from "node:crypto";
import { AVAILABLE, conditionFalse, conditionOf, conditionTrue, READY, withConditions } from "../../api/conditions.js";
import {
  type Cluster,
  ConditionStatus,
  type DisruptionBudget,
  type Host,
  type MachineGroupSpec,
} from "../../api/index.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../api/labels.js";
import type { Term } from "../../controller/leadership.js";
import { create, type NewEvent, update } from "../../store/writes.js";
import { inForce } from "../profile/holds.js";
import type { Member, Needs } from "./member.js";
import { planPermits } from "./plan-permits.js";

/** No cluster's name has a dot. */
export const STANDALONE_BUDGET = "standalone.hosts";
/** Says whose turn it is to upgrade its agent, among all hosts of a project. */
export const AGENT_BUDGET = "agent.upgrades";

export function budgetKeyOf({ metadata: { project, labels } }: Whole<Host>): string {
  return keyOf({ project, name: labels[CLUSTER_LABEL] ?? STANDALONE_BUDGET });
}

export function clusterLimit({ spec }: Whole<Cluster>, groups: readonly MachineGroupSpec[]): number {
  return spec.disruption?.maxUnavailable ?? Math.max(1, ...groups.map(({ maxUnavailable }) => maxUnavailable));
}

/** Whether a step that it waits to take would stop the pods of a Kubernetes node. */
export function wantsDrain({ status: { wantsPermit, pending, kubernetes } }: Whole<Host>): boolean {
  return wantsPermit && kubernetes?.joined === true && pending.some(({ needsDrain }) => needsDrain);
}

function needsOf({ status: { pending } }: Whole<Host>): Needs {
  if (!pending.some(({ inWaves }) => inWaves)) return "room";
  return pending.some(({ disruptive }) => disruptive) ? "both" : "wave";
}

export function memberOf(host: Whole<Host>, limits: readonly string[]): Member {
  const { stateId, wantsPermit, spentPermit, spentWithoutProof, problems, hold, failedChange } = host.status;
  const available = conditionOf(host, AVAILABLE)?.status;
  const problem = problems.find(({ waiting, predatesChange }) => !waiting && !predatesChange);
  return {
    name: host.metadata.name,
    limits,
    stateId,
    wantsPermit,
    needs: needsOf(host),
    spentPermit,
    spentWithoutProof,
    hasFailedChange: failedChange !== undefined,
    held: (hold ?? inForce(host.spec.hold, Date.now())) !== undefined,
    availability: available === ConditionStatus.TRUE ? "up" : available === ConditionStatus.FALSE ? "down" : "unknown",
    failure: problem && `${problem.area} ${problem.target}: ${problem.message}`,
  };
}

/** One compare-and-swap on one record, so that no two writers can both find room for one more. */
export async function keepBudget(
  term: Term,
  metadata: Readonly<{ project: string; name: string }>,
  members: readonly Member[],
  limits: ReadonlyMap<string, number>,
): Promise<void> {
  const stored: Whole<DisruptionBudget> | undefined = term.cache.get(kinds.disruptionBudget, keyOf(metadata));
  const before = stored?.spec.permits ?? {};
  const now = new Date();
  const permits = new Map(Object.entries(before));
  const plan = planPermits({ members, limits, permits, waves: stored?.status.waves }, now, randomUUID);
  const verdict = plan.reason === "Idle" ? conditionTrue(plan.reason) : conditionFalse(plan.reason, plan.message);
  const content = {
    spec: { claims: stored?.spec.claims ?? {}, permits: Object.fromEntries(plan.permits) },
    status: {
      conditions: withConditions(stored?.status.conditions ?? [], { [READY]: verdict }, now),
      waitingHosts: plan.waiting.length,
      waves: plan.waves,
    },
  };
  const write = stored
    ? update(kinds.disruptionBudget, stored, content)
    : create(kinds.disruptionBudget, { metadata, ...content });

  const events: NewEvent[] = [...plan.permits].flatMap(([name, { id, stateId, wavesOnly }]) => {
    const host = term.cache.get(kinds.host, keyOf({ ...metadata, name }));
    if (host === undefined || entryOf(before, name)?.id === id) return [];
    const isPassedOn = entryOf(before, name) !== undefined && entryOf(before, name)?.stateId !== stateId;
    const steps = wavesOnly ? "it is its turn in a wave" : "it may take its disruptive steps";
    const forSteps = isPassedOn ? "its permit has passed to the corrected state" : steps;
    const message = metadata.name === AGENT_BUDGET ? `it may upgrade its agent to ${stateId}` : forSteps;
    return { subject: referenceTo(kinds.host, host), reason: "Permitted", message };
  });
  if (plan.reason === "Stopped" && (stored && conditionOf(stored, READY))?.reason !== plan.reason) {
    events.push({
      subject: referenceTo(write.kind, write.resource),
      reason: plan.reason,
      message: plan.message,
      warning: true,
    });
  }
  await term.commit({ writes: [write], events });
}
