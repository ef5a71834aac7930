// Keeps a DisruptionBudget: reads what its hosts want, plans their permits and stores them.
import { randomUUID } from "node:crypto";
import { AVAILABLE, conditionFalse, conditionOf, conditionTrue, READY, withConditions } from "../../api/conditions.js";
import {
  type Cluster,
  ConditionStatus,
  type DisruptionBudget,
  type Host,
  type MachineGroupSpec,
  type Permit,
} from "../../api/index.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../api/labels.js";
import type { Term } from "../../controller/leadership.js";
import { create, type NewEvent, update } from "../../store/writes.js";
import { inForce } from "../profile/holds.js";
import type { BudgetMember, PermitNeeds } from "./member.js";
import { planPermits } from "./plan-permits.js";

/** The budget of the hosts that are in no cluster. Its name cannot be a cluster's, as it has a dot. */
export const STANDALONE_BUDGET = "standalone.hosts";
/** The budget that decides whose turn it is to upgrade its agent, among all the hosts of a project. */
export const AGENT_BUDGET = "agent.upgrades";

export function budgetKeyOf({ metadata: { project, labels } }: Whole<Host>): string {
  return keyOf({ project, name: labels[CLUSTER_LABEL] ?? STANDALONE_BUDGET });
}

/**
 * Returns how many of a cluster's hosts may be out of service at once. The default is the largest limit of its groups.
 */
export function clusterLimit({ spec }: Whole<Cluster>, groups: readonly MachineGroupSpec[]): number {
  return spec.disruption?.maxUnavailable ?? Math.max(1, ...groups.map(({ maxUnavailable }) => maxUnavailable));
}

/** Whether a step that the host waits to take would stop the pods of a Kubernetes node. */
export function wantsDrain({ status: { wantsPermit, pending, kubernetes } }: Whole<Host>): boolean {
  return wantsPermit && kubernetes?.joined === true && pending.some(({ needsDrain }) => needsDrain);
}

function needsOf({ status: { pending } }: Whole<Host>): PermitNeeds {
  if (!pending.some(({ inWaves }) => inWaves)) return "room";
  return pending.some(({ disruptive }) => disruptive) ? "both" : "wave";
}

function availabilityOf(host: Whole<Host>): BudgetMember["availability"] {
  const status = conditionOf(host, AVAILABLE)?.status;
  if (status === ConditionStatus.TRUE) return "up";
  return status === ConditionStatus.FALSE ? "down" : "unknown";
}

export function memberOf(host: Whole<Host>, limits: readonly string[]): BudgetMember {
  const { stateId, wantsPermit, spentPermit, spentWithoutProof, problems, hold, failedChange } = host.status;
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
    availability: availabilityOf(host),
    failure: problem && `${problem.area} ${problem.target}: ${problem.message}`,
  };
}

function describeGrant(budgetName: string, permit: Permit, previous: Permit | undefined): string {
  if (budgetName === AGENT_BUDGET) return `it may upgrade its agent to ${permit.stateId}`;
  if (previous && previous.stateId !== permit.stateId) return "its permit has passed to the corrected state";
  return permit.wavesOnly ? "it is its turn in a wave" : "it may take its disruptive steps";
}

/**
 * Plans a budget's permits and stores them. All of them are in one record, which is written with a compare-and-swap,
 * so that two writers cannot both find room for one more host.
 */
export async function keepBudget(
  term: Term,
  metadata: Readonly<{ project: string; name: string }>,
  members: readonly BudgetMember[],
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

  const events: NewEvent[] = [];
  for (const [name, permit] of plan.permits) {
    const host = term.cache.get(kinds.host, keyOf({ ...metadata, name }));
    const previous = entryOf(before, name);
    if (host === undefined || previous?.id === permit.id) continue;
    const message = describeGrant(metadata.name, permit, previous);
    events.push({ subject: referenceTo(kinds.host, host), reason: "Permitted", message });
  }
  const previousReason = stored && conditionOf(stored, READY)?.reason;
  if (plan.reason === "Stopped" && previousReason !== "Stopped") {
    events.push({
      subject: referenceTo(write.kind, write.resource),
      reason: plan.reason,
      message: plan.message,
      warning: true,
    });
  }
  await term.commit({ writes: [write], events });
}
