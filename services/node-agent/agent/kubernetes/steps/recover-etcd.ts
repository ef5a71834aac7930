// Makes room in a full etcd, and lets it take writes again.
import { messageOf } from "../../../../../libs/base/errors.js";
import { listSome } from "../../../../../libs/base/text.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { DOES_NOT_FIT, describeUsage, hasRoom, NOSPACE } from "../../../../../libs/model/kubernetes/etcd-space.js";
import type { Alarm, Etcd, EtcdPeer, MemberStatus } from "../clients/etcd.js";
import { etcdAt } from "../clients/places.js";
import type { NodeStep } from "../step.js";

/** A member with its status and its quota. */
type MeasuredMember = EtcdPeer & MemberStatus & Readonly<{ clientUrl: string; quotaBytes: number }>;

/** A member that has just been defragmented needs a moment to apply what it has missed. */
const HEALTH_CHECKS = 5;
const HEALTH_RETRY_MS = 500;
/** Members' files differ in size, and one that is left just short of its quota would raise the next alarm. */
const NEAR_QUOTA_RATIO = 0.75;

/** Resolves to the members that vote, once all of them are healthy. */
export async function awaitHealthyVoters(etcd: Etcd, signal: AbortSignal): Promise<EtcdPeer[]> {
  for (let check = 1; ; check++) {
    const voters = (await etcd.members(signal)).filter(({ learner }) => !learner);
    const down = voters.filter(({ healthy }) => !healthy).map(({ name, peerUrl }) => name || peerUrl);
    if (down.length === 0) return voters;
    if (check === HEALTH_CHECKS)
      throw new Error(`no member of etcd is taken out of service without an answer from ${listSome(down)}`);
    await sleep(HEALTH_RETRY_MS, signal);
    signal.throwIfAborted();
  }
}

async function measure(etcd: Etcd, signal: AbortSignal): Promise<MeasuredMember[]> {
  const voters = await awaitHealthyVoters(etcd, signal);
  return Promise.all(
    voters.map(async (member) => {
      const { clientUrl = "" } = member;
      const status = await etcd.status(signal, clientUrl);
      return { ...member, ...status, clientUrl, quotaBytes: await etcd.quotaBytes(signal, clientUrl) };
    }),
  );
}

/** Reads the NOSPACE alarms. Any other alarm is an error: the data may be corrupt, and must be left for inspection. */
async function spaceAlarms(etcd: Etcd, signal: AbortSignal): Promise<readonly Alarm[]> {
  const { alarms } = await etcd.status(signal);
  const other = alarms.find(({ type }) => type !== NOSPACE);
  if (other) throw new Error(`etcd has the alarm ${other.type}, so its data is left as it is`);
  return alarms;
}

function isNearQuota(bytes: number, { quotaBytes }: MeasuredMember): boolean {
  return quotaBytes > 0 && bytes > quotaBytes * NEAR_QUOTA_RATIO;
}

/** The leader is last, since a pause of the leader may cost an election. */
function nextToDefragment(
  members: readonly MeasuredMember[],
  doneIds: ReadonlySet<string>,
): MeasuredMember | undefined {
  const remaining = members.filter((member) => !doneIds.has(member.id) && isNearQuota(member.sizeBytes, member));
  return remaining.find(({ id, leaderId }) => id !== leaderId) ?? remaining[0];
}

async function defragment(etcd: Etcd, member: MeasuredMember, signal: AbortSignal): Promise<void> {
  await etcd.defragment(member.clientUrl, signal).catch((cause: unknown) => {
    throw new Error(`cannot defragment ${member.name}: ${messageOf(cause)}`, { cause });
  });
  const { sizeBytes } = await etcd.status(signal, member.clientUrl);
  const usage = { sizeBytes, quotaBytes: member.quotaBytes };
  // Every member has the same data, so the others are spared a pause that would not help.
  if (!hasRoom(usage))
    throw new Error(`${DOES_NOT_FIT}compacted and defragmented, ${member.name} still has ${describeUsage(usage)}`);
}

export const recoverEtcd: NodeStep = async ({ places, signal }) => {
  const etcd = await etcdAt(places);
  if ((await spaceAlarms(etcd, signal)).length === 0) return;

  const members = await measure(etcd, signal);
  // Compaction makes clients that are behind list everything again, so it is skipped if free pages alone make room.
  if (members.some((member) => isNearQuota(member.usedBytes, member))) {
    const { revision } = await etcd.status(signal);
    await etcd.compact(revision, signal);
  }

  const doneIds = new Set<string>();
  // Health and leadership are read again before each member, as one defragmentation can take minutes.
  while (true) {
    const next = nextToDefragment(await measure(etcd, signal), doneIds);
    if (next === undefined) break;
    await defragment(etcd, next, signal);
    doneIds.add(next.id);
  }
  for (const alarm of await spaceAlarms(etcd, signal)) await etcd.clearAlarm(alarm, signal);
};
