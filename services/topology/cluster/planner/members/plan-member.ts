// Takes each machine's next step in joining, in what it is claimed for, or in leaving.
import { deepEqual } from "fast-equals";
import { conditionFalse, HELD, type Verdict, withClusterConditions } from "../../../../../libs/api/conditions.js";
import type { Machine } from "../../../../../libs/api/index.js";
import { MEMBER_FINALIZER, type Whole } from "../../../../../libs/api/kinds.js";
import { isFailure, knownReason } from "../../../../../libs/api/reasons.js";
import type { NodeTask } from "../../../../../libs/model/disruption/claims.js";
import { inPlacePartOf } from "../../../../../libs/model/machine/in-place.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { combine, type Decision } from "../steps/decision.js";
import { DONE, done, inOrder, type Progress, pending } from "../steps/progress.js";
import { awaitFollowers, awaitWithdrawal } from "./network.js";
import { proceduresOf } from "./procedures.js";
import { TASKS } from "./tasks.js";
import type { MemberWork } from "./work.js";

/** `verdict` is for the machine's `Member` condition. It is undefined if nothing is being done to the machine. */
type Activity = Readonly<{ progress: Progress; verdict: Verdict | undefined }>;

function causeOf({ member }: MemberWork): string {
  return member.claim?.cause ?? "";
}

function endClaim({ member }: MemberWork): Progress {
  return done({ claims: { [member.name]: undefined } });
}

function destroy(work: MemberWork): Progress {
  const { machine, name, group } = work.member;
  const step = { action: "delete", kind: "Machine", name, group, detail: causeOf(work) } as const;
  // It stays pending until the machine is gone, so that its operations are kept.
  return pending({ destroyMachines: [machine], steps: [step] });
}

function leaving(work: MemberWork): Activity {
  const { facts, member } = work;
  const progress = inOrder([
    () => awaitWithdrawal(facts, member),
    () => awaitFollowers(member),
    () => proceduresOf(facts).leave(work),
    () => destroy(work),
  ]);
  return { progress, verdict: conditionFalse("Leaving", causeOf(work)) };
}

function upgrading(work: MemberWork, version: string): Activity {
  const { facts, member } = work;
  const progress = inOrder([
    () => awaitWithdrawal(facts, member),
    () => proceduresOf(facts).upgrade(work, version),
    () => endClaim(work),
  ]);
  return { progress, verdict: conditionFalse("Upgrading", causeOf(work)) };
}

function doingTask(work: MemberWork, task: NodeTask): Activity {
  const { facts, member } = work;
  const isDrainedAndHeld = member.claim?.drained && member.isHeld;
  const progress = inOrder([
    () => (isDrainedAndHeld ? DONE : awaitWithdrawal(facts, member)),
    () => TASKS[task](work),
    () => endClaim(work),
  ]);
  return { progress, verdict: conditionFalse(isDrainedAndHeld ? HELD : "Maintenance", causeOf(work)) };
}

function joining(work: MemberWork): Activity {
  if (work.member.isLeaving) return { progress: DONE, verdict: undefined };
  const progress = proceduresOf(work.facts).join(work);
  const isSettlingIn = !progress.isDone && work.member.node !== undefined;
  return { progress, verdict: isSettlingIn ? conditionFalse("Joining", "it is joining the cluster") : undefined };
}

/** Only a claim that is stored is acted on, and not one that this plan replaces. */
function activityOf(work: MemberWork): Activity {
  const { claimedFor } = work.member;
  if (claimedFor?.kind === "remove") return leaving(work);
  if (claimedFor === undefined || work.justClaimed.has(work.member)) return joining(work);
  return claimedFor.kind === "upgrade" ? upgrading(work, claimedFor.version) : doingTask(work, claimedFor.task);
}

function failureIn({ waits = [] }: Progress, member: Member): Verdict | undefined {
  const failing = waits.find(({ subject, reason }) => subject === member.reference && isFailure(reason));
  return failing && conditionFalse(knownReason(failing.reason), failing.message);
}

/** The machine with its group's labels, the changes that it takes in place, and its conditions. */
function updatedMachine(work: MemberWork, { progress, verdict }: Activity): Whole<Machine> {
  const { facts, group, member } = work;
  const { metadata, spec, status } = member.machine;
  const { labels, annotations } = group.wanted ? group.settings : metadata;
  const followsTemplate = group.wanted !== undefined && !member.isLeaving && !group.outdated.has(member);
  const template = followsTemplate ? group.record?.spec.template : undefined;
  const verdicts = { member: verdict ?? proceduresOf(facts).membership(work), failure: failureIn(progress, member) };
  return {
    metadata: { ...metadata, labels, annotations },
    spec: { ...spec, ...(template && inPlacePartOf(template)), ...progress.machineSpec },
    status: {
      ...status,
      version: member.node?.version ?? status.version,
      conditions: withClusterConditions(status.conditions, verdicts, new Date(facts.nowMs)),
    },
  };
}

function planMember(work: MemberWork): Progress {
  const activity = activityOf(work);
  const { machineSpec: _usedHere, ...progress } = activity.progress;
  if (progress.destroyMachines?.length) return progress;
  const machine = updatedMachine(work, activity);
  return deepEqual(machine, work.member.machine) ? progress : { ...progress, updateMachines: [machine] };
}

/** Whether the cluster still has a say in the machine. After that it is only the provisioner's to remove. */
export function isStillMember({ machine }: Member): boolean {
  return machine.metadata.finalizers.includes(MEMBER_FINALIZER);
}

/** `busy` are the machines that have more steps to take. */
export function planMembers(
  facts: Facts,
  group: GroupFacts,
  justClaimed: ReadonlySet<Member>,
): Readonly<{ decision: Decision; busy: readonly Member[] }> {
  const decisions: Decision[] = [];
  const busy: Member[] = [];
  let isTurnGiven = false;
  for (const member of group.members.filter(isStillMember)) {
    const progress = planMember({ facts, group, member, justClaimed, isTurnGiven });
    decisions.push(progress);
    if (!progress.isDone) busy.push(member);
    if (progress.groupStatus?.turnGivenAt) isTurnGiven = true;
  }
  return { decision: combine(decisions), busy };
}
