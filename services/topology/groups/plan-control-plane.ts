import { READY } from "../../../libs/api/conditions.js";
import { ConditionStatus, DeletePolicy, NodeAction, StrategyType } from "../../../libs/api/index.js";
import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { findFailed } from "../health/remediation.js";
import { nodesToAdopt } from "../nodes/adoption.js";
import { chooseLeaving } from "./delete-order.js";
import type { GroupEditor } from "./group-editor.js";
import { mayLoseMember } from "./quorum.js";
import { NO_SPARE_HOST } from "./spare-hosts.js";
import { isBeforeTurn, turnHolder } from "./turns.js";

/** Its node, etcd member and components are all known to be well. */
const isSound = ({ nodeReady, etcd }: Member): boolean => nodeReady && etcd?.healthy === true && !etcd.learner;
const hasJoined = ({ machine, node }: Member): boolean => node !== undefined || machine.status.version !== "";

/** The oldest in the fullest zone, among those that have most reason to go. */
export function chooseOne(group: GroupState): Member | undefined {
  const { members, isOutdated } = group;
  const isMarked = ({ standing }: Member): boolean => standing === "marked" || standing === "deleting";
  const tiers: ((member: Member) => boolean)[] = [
    (member) => isOutdated(member) && isMarked(member),
    isMarked,
    (member) => isOutdated(member) && !isSound(member),
    // One that has never served is still starting, and must not give way to those it replaces.
    (member) => !isSound(member) && member.out,
    (member) => isOutdated(member) && !member.held,
    isOutdated,
    (member) => !isSound(member),
    ({ held }) => !held,
  ];
  const tier = tiers.map((belongs) => members.filter(belongs)).find((some) => some.length > 0) ?? members;
  const zones = groupBy(members, ({ zone }) => zone);
  const zoneSize = ({ zone }: Member): number => zones.get(zone)?.length ?? 0;
  const fullest = tier.filter((member) => tier.every((other) => zoneSize(other) <= zoneSize(member)));
  const [oldest] = chooseLeaving(
    fullest.map((member) => ({ ...member, standing: "fine" as const })),
    [],
    1,
    DeletePolicy.OLDEST,
  );
  return members.find(({ name }) => name === oldest?.name);
}

/** A member with no machine, left by a join that failed, would block every later one. It is known by its peer URL. */
function removeStrays(pass: Pass, group: GroupState): boolean {
  const stray = pass.observed.view?.members.find(
    ({ peerUrl }) => !group.members.some((member) => member.peerUrl === peerUrl),
  );
  const node = pass.observed.view?.nodes.find(({ name }) => name === stray?.name);
  if (node?.conditions.some(({ type, status }) => type === READY && status === ConditionStatus.TRUE)) {
    const message = `${node.name} is a working member of etcd at ${stray?.peerUrl}, which is no machine's address`;
    const release = "adopt its host, or run `kubeadm reset` there";
    pass.wait(group.reference ?? pass.subject, "UnknownMember", message, { release });
  } else if (stray && mayLoseMember(pass, stray.peerUrl, group.reference))
    pass.operate({ action: NodeAction.REMOVE_MEMBER, peerUrl: stray.peerUrl });
  return stray !== undefined;
}

/** How many machines it should have, with the one that stands in while others are replaced. */
function sizeOf({ replicas, settings }: GroupState, isReplacing: boolean): number {
  return replicas + Number(isReplacing && settings.strategy.maxSurge !== "0");
}

/** Machines that have not had their turn are no part of etcd, so any number of them may go at once. */
function removeBeforeTurn(pass: Pass, group: GroupState, editor: GroupEditor, failed: Map<Member, string>): void {
  const { members, isOutdated } = group;
  const begun = members.filter((member) => !isBeforeTurn(pass, group, member));
  const waiting: Member[] = [];
  for (const member of members.filter((each) => !begun.includes(each) && !each.claim)) {
    const cause = failed.get(member);
    if (member.leaving) editor.remove(member, "it was deleted");
    else if (cause !== undefined) editor.remediate(member, cause);
    else if (isOutdated(member)) editor.remove(member, "it is being replaced");
    else waiting.push(member);
  }
  const isReplacing = begun.some((member) => isOutdated(member) || member.leaving);
  // One that is named in deleteFirst goes ahead of these, even though it has joined.
  const staying = [...begun.filter(({ standing }) => standing !== "marked"), ...waiting];
  const surplus = staying.length - sizeOf(group, isReplacing);
  for (const member of chooseLeaving(waiting, staying, surplus, DeletePolicy.BALANCED))
    editor.remove(member, "the control plane is shrinking");
}

/** All machines are made at once, so that they enrol and install their packages together. */
function beforeFirstStart(pass: Pass, group: GroupState, editor: GroupEditor): void {
  const failed = findFailed(pass, group);
  removeBeforeTurn(pass, group, editor, failed);
  const first = turnHolder(pass, group);
  if (first && !first.claim) {
    const cause = failed.get(first);
    if (first.leaving) editor.remove(first, "it was deleted");
    else if (cause !== undefined) editor.remediate(first, cause);
  }
  editor.create(group.replicas - group.members.length);
}

/** The nodes are taken all at once, as each is a member of etcd already. Returns whether that is still under way. */
function adopt(pass: Pass, group: GroupState, editor: GroupEditor): boolean {
  const { members, replicas, record } = group;
  const amount = Math.min(replicas - members.length, nodesToAdopt(pass, group, record?.spec.template).length);
  if (amount > 0) editor.create(amount);
  if (amount > 0 || pass.observed.initializedAt) return amount > 0;
  const message = `no enrolled host that hostSelector chooses is on the control plane of ${pass.cluster.spec.adopt}`;
  if (members.length === 0)
    pass.wait(pass.subject, NO_SPARE_HOST, message, { release: "enrol them, or remove `adopt` to make a new cluster" });
  return true;
}

/** Changes etcd one machine at a time, and only while the others can carry the cluster. */
export function planControlPlane(pass: Pass, group: GroupState, editor: GroupEditor): void {
  const { members, replicas, settings, isOutdated, reference } = group;
  const { view, initializedAt } = pass.observed;
  if (pass.cluster.spec.adopt !== "" && adopt(pass, group, editor)) return;
  if (initializedAt === undefined) return void beforeFirstStart(pass, group, editor);
  if (view === undefined || members.some(({ claim }) => claim?.version === "") || removeStrays(pass, group)) return;

  const failed = findFailed(pass, group);
  removeBeforeTurn(pass, group, editor, failed);
  if (editor.hasClaimed) return;

  // Mending comes first, and needs only a quorum of the others.
  const begun = members.filter((member) => !isBeforeTurn(pass, group, member));
  const broken = begun.filter(
    (member) =>
      failed.has(member) || (member.leaving && !isSound(member)) || (isOutdated(member) && !hasJoined(member)),
  );
  const rank = (member: Member): number => (member.leaving ? 0 : !member.node ? 1 : !isSound(member) ? 2 : 3);
  const [worst] = broken.sort((a, b) => rank(a) - rank(b) || Number(a.createdAt) - Number(b.createdAt));
  const starting = members.filter((member) => !hasJoined(member) && !broken.includes(member) && member.etcd);
  if (worst && starting.length === 0 && mayLoseMember(pass, worst.peerUrl, worst.reference)) {
    const cause = failed.get(worst);
    if (cause === undefined) editor.remove(worst, worst.leaving ? "it was deleted" : "it is being replaced");
    else editor.remediate(worst, cause);
  }
  if (worst || members.some(({ claim }) => claim)) return;

  const replacing = members.some((member) => isOutdated(member) || member.leaving);
  const size = sizeOf(group, replacing);
  const leaving = members.length > replicas || (replacing && members.length === size) ? chooseOne(group) : undefined;
  const version = group.record?.spec.version ?? "";
  const behind =
    settings.strategy.type === StrategyType.IN_PLACE ? members.filter((member) => member.version !== version) : [];
  if (leaving === undefined && members.length >= size && behind.length === 0) return;

  // One that has been deleted serves until its turn comes.
  const serves = (member: Member): boolean => isSound(member) && (member.available || (member.leaving && !member.out));
  const unsound = members.filter((member) => member !== leaving && !serves(member));
  // Making a machine changes nothing in etcd, so it need not wait for those that are still starting.
  const isOnlyStarting = unsound.every(({ machine }) => machine.status.firstReadyAt === undefined);
  if (members.length < replicas && leaving === undefined && isOnlyStarting) editor.create(replicas - members.length);
  else if (unsound.length > 0) {
    const message = `the control plane changes only while its other machines are healthy, and waits for ${listSome(unsound.map(({ name }) => name))}`;
    const release = unsound.some(({ out }) => out) ? "mend them, or replace one with `oakum delete machine`" : "";
    pass.wait(reference ?? pass.subject, "ControlPlaneUnsettled", message, {
      causes: unsound.map((member) => member.reference),
      release,
    });
  } else if (leaving) {
    if (mayLoseMember(pass, leaving.peerUrl, leaving.reference))
      editor.remove(leaving, replacing ? "it is being replaced" : "the control plane is shrinking");
  } else if (members.length < size) editor.create(1);
  else {
    const next = behind.find(({ held }) => !held) ?? behind[0];
    if (next) editor.claim(next, { version, cause: `upgrading to ${version}` });
  }
}
