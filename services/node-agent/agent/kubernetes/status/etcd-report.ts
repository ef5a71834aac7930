import type { EtcdMemberUsage, EtcdReport } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { withDeadline } from "../../../../../libs/base/waiting.js";
import type { Etcd, Member } from "../clients/etcd.js";
import { etcdAt, type NodePlaces } from "../clients/places.js";

const ANSWER_WITHIN_MS = 3_000;

async function usageOf(etcd: Etcd, member: Member, signal: AbortSignal): Promise<EtcdMemberUsage> {
  const { name, peerUrl, clientUrl, healthy } = member;
  const silent = { name, peerUrl, healthy: false, sizeBytes: 0, quotaBytes: 0 };
  if (clientUrl === undefined) return silent;
  return withDeadline(signal, ANSWER_WITHIN_MS, async (soon) => {
    const { sizeBytes } = await etcd.status(soon, clientUrl);
    const quotaBytes = await etcd.quotaBytes(soon, clientUrl);
    return { name, peerUrl, healthy, sizeBytes, quotaBytes };
  }).catch(() => silent);
}

async function reportOn(etcd: Etcd, signal: AbortSignal): Promise<EtcdReport | undefined> {
  const { alarms, leaderId, revision } = await withDeadline(signal, ANSWER_WITHIN_MS, (soon) => etcd.status(soon));
  // A member that is cut off may remember an alarm that the others have cleared since.
  if (alarms.length === 0 || leaderId === undefined) return undefined;
  const members = await etcd.members(signal);
  const voters = members.filter(({ learner }) => !learner).sort((a, b) => compareText(a.peerUrl, b.peerUrl));
  const nameOf = (memberId: string): string => members.find(({ id }) => id === memberId)?.name ?? "";
  return {
    alarms: alarms
      .map(({ type, memberId }) => ({ type, member: nameOf(memberId) }))
      .sort((a, b) => compareText(a.type, b.type) || compareText(a.member, b.member)),
    members: await Promise.all(voters.map((member) => usageOf(etcd, member, signal))),
    revision,
  };
}

/**
 * Undefined while etcd has no alarm, or this host's member does not answer. Sizes are left out of a healthy cluster's
 * status, because they change with every look, and each change would be sent to the hub and stored.
 */
export function readEtcdReport(places: NodePlaces, signal: AbortSignal): Promise<EtcdReport | undefined> {
  return etcdAt(places)
    .then((etcd) => reportOn(etcd, signal))
    .catch(() => undefined);
}
