// Reports etcd's alarms and sizes. It needs no API server, which may be down while etcd has an alarm.
import type { EtcdMemberUsage, EtcdReport } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { withDeadline } from "../../../../../libs/base/waiting.js";
import type { Etcd, EtcdPeer } from "../clients/etcd.js";
import { etcdAt, type NodePlaces } from "../clients/places.js";

const ANSWER_WITHIN_MS = 3_000;

async function usageOf(etcd: Etcd, member: EtcdPeer, signal: AbortSignal): Promise<EtcdMemberUsage> {
  const { name, peerUrl, clientUrl, healthy } = member;
  const unreachable = { name, peerUrl, healthy: false, sizeBytes: 0, quotaBytes: 0 };
  if (clientUrl === undefined) return unreachable;
  return withDeadline(signal, ANSWER_WITHIN_MS, async (deadline) => {
    const { sizeBytes } = await etcd.status(deadline, clientUrl);
    const quotaBytes = await etcd.quotaBytes(deadline, clientUrl);
    return { name, peerUrl, healthy, sizeBytes, quotaBytes };
  }).catch(() => unreachable);
}

async function reportOn(etcd: Etcd, signal: AbortSignal): Promise<EtcdReport | undefined> {
  const { alarms, leaderId, revision } = await withDeadline(signal, ANSWER_WITHIN_MS, (deadline) =>
    etcd.status(deadline),
  );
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
 * Resolves to undefined while etcd has no alarm, or if this host's member does not answer. A healthy cluster's sizes
 * are not reported, because they change with every reading, and each change would be sent to the hub and stored.
 */
export function readEtcdReport(places: NodePlaces, signal: AbortSignal): Promise<EtcdReport | undefined> {
  return etcdAt(places)
    .then((etcd) => reportOn(etcd, signal))
    .catch(() => undefined);
}
