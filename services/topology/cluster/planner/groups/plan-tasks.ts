// Claims the nodes of a group that have a task, such as new settings or new certificates.
import { listSome } from "../../../../../libs/base/text.js";
import { type Facts, type GroupFacts, type Member, namesOf, referencesTo } from "../facts/facts.js";
import { isBeforeTurn } from "../facts/turns.js";
import { type DueTask, drainingHold, dueTask, nextCertificate } from "../members/due-tasks.js";
import { type Decision, NOTHING, wait } from "../steps/decision.js";
import { type MemberContext, wantedSettingsDigest } from "../steps/settings.js";
import { type ClaimRequest, type Moves, noMoves, withClaims } from "./moves.js";
import { maxDisruptedIn } from "./plan-workers.js";

/** The machines of a group that are out of service. */
type Outages = Readonly<{
  /** The machines that oakum has taken out, with a claim or a permit. */
  inHand: readonly Member[];
  /** Those machines, and the ones that are down by themselves. */
  all: readonly Member[];
}>;

function outagesOf(facts: Facts, group: GroupFacts, granted: readonly ClaimRequest[]): Outages {
  const justClaimed = new Set(granted.map(({ member }) => member));
  const isInHand = (member: Member): boolean =>
    member.claim !== undefined || member.hasPermit || justClaimed.has(member);
  const isDown = ({ isNodeReady, etcd, isDisrupted }: Member): boolean =>
    group.isControlPlane ? !isNodeReady || !etcd?.healthy : isDisrupted;
  const members = group.members.filter((member) => !isBeforeTurn(facts, group, member));
  return { inHand: members.filter(isInHand), all: members.filter((member) => isInHand(member) || isDown(member)) };
}

/** The machines of its group that must be back before this one may go out. */
function machinesInTheWay({ group, member }: MemberContext, outages: Outages): Member[] {
  if (group.isControlPlane) return outages.all.filter((other) => other !== member);
  // A worker that is down loses nothing by its task, and the task may be what brings it and the others back.
  const others = (member.isDisrupted ? outages.inHand : outages.all).filter((other) => other !== member);
  return others.length < maxDisruptedIn(group) ? [] : others;
}

/** When the first of a node's certificates that oakum renews has expired, or will. */
function expiryMsOf({ host }: Member): number {
  const renewable = host?.status.kubernetes?.certificates.filter(({ renewAt }) => renewAt) ?? [];
  return Math.min(...renewable.map(({ expiresAt }) => expiresAt?.getTime() ?? Number.POSITIVE_INFINITY));
}

function requestFor(context: MemberContext, { task, cause }: DueTask): ClaimRequest {
  const { member } = context;
  const isForHold = drainingHold(context) !== undefined;
  return { member, purpose: { kind: "task", task, version: member.version }, cause, isForHold };
}

function waitForTurn({ name, reference }: Member, { cause }: DueTask, others: readonly Member[]): Decision {
  const message = `${name} is next (${cause}), and waits for ${listSome(namesOf(others), 3)}`;
  return wait(reference, "TurnPending", message, { causes: referencesTo(others.slice(0, 3)) });
}

function hasFailedSettings(context: MemberContext): boolean {
  const failed = context.group.record?.status.failedSettings;
  return failed !== undefined && failed.digest === wantedSettingsDigest(context);
}

/** The group remembers settings that have failed on one machine for as long as any machine is still to get them. */
function reportFailedSettings(facts: Facts, group: GroupFacts): Decision {
  const failed = group.record?.status.failedSettings;
  if (failed === undefined) return NOTHING;
  const contexts = group.members.map((member) => ({ facts, group, member }));
  const isStillWanted = contexts.some((context) => hasFailedSettings(context) && dueTask(context) !== undefined);
  if (!isStillWanted) return { groupStatus: { failedSettings: undefined } };
  const remedy = "correct the class, the cluster's variables or the Secret";
  return wait(group.reference ?? facts.reference, "ReconfigurationFailed", failed.message, { remedy });
}

/** Settings that have failed on one machine are tried on no other. */
function startableTask(context: MemberContext): DueTask | undefined {
  const due = dueTask(context);
  return due?.task === "reconfigure" && hasFailedSettings(context) ? undefined : due;
}

/** Nothing announces that a certificate has become due or has expired, so the cluster is planned again then. */
function wakeForCertificates(context: MemberContext): Decision {
  const renewAt = nextCertificate(context)?.renewAt;
  return renewAt ? { wakeTimesMs: [renewAt.getTime(), expiryMsOf(context.member)] } : NOTHING;
}

/** With `mayMove` false, only certificates that have expired are renewed. */
export function planTasks(facts: Facts, group: GroupFacts, before: Moves, mayMove: boolean): Moves {
  const claimedBefore = new Set(before.granted.map(({ member }) => member));
  const contexts = group.members
    .filter((member) => member.hasBeenNode && !member.isLeaving && !member.claim && !claimedBefore.has(member))
    .map((member) => ({ facts, group, member }));

  const granted = [...before.granted];
  const decisions = [...before.decisions, ...contexts.map(wakeForCertificates)];
  let { budget } = before;
  let outages: Outages | undefined;
  for (const context of contexts) {
    const { member } = context;
    const due = startableTask(context);
    // With expired certificates, none of the control plane may be well, and none gets well by waiting for another.
    const isUrgent = due?.task === "renew" && facts.nowMs >= expiryMsOf(member);
    if (due === undefined || !(mayMove || isUrgent)) continue;

    outages ??= outagesOf(facts, group, granted);
    const inTheWay = isUrgent ? [] : machinesInTheWay(context, outages);
    if (inTheWay.length > 0) {
      decisions.push(waitForTurn(member, due, inTheWay));
      continue;
    }
    const answer = withClaims(noMoves(budget), [requestFor(context, due)]);
    decisions.push(...answer.decisions);
    if (answer.granted.length === 0) continue;
    decisions.push(wait(member.reference, "Claimed", `${member.name} is next (${due.cause})`));
    granted.push(...answer.granted);
    budget = answer.budget;
    outages = undefined;
  }
  return { ...before, granted, budget, decisions: [...decisions, reportFailedSettings(facts, group)] };
}
