import type { EtcdMember } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { withDeadline } from "../../../../../libs/base/waiting.js";
import { NOSPACE } from "../../../../../libs/model/kubernetes/etcd-space.js";
import { hasQuorum } from "../../../../../libs/model/kubernetes/quorum.js";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson, type JsonReply } from "./json-client.js";

// The next two types are replies of etcd's JSON gateway, which leaves out fields that are empty or false.
type MemberReply = Readonly<{
  ID: string;
  name?: string;
  peerURLs: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}>;
type StatusReply = Readonly<{
  header: Readonly<{ revision?: string }>;
  leader?: string;
  dbSize?: string;
  dbSizeInUse?: string;
  errors?: string[];
}>;

export type EtcdPeer = EtcdMember & Readonly<{ id: string; clientUrl: string | undefined }>;
export type Alarm = Readonly<{ type: string; memberId: string }>;
export type MemberStatus = Readonly<{
  /** The id of the leader. It is undefined while the member is cut off from a majority. */
  leaderId: string | undefined;
  revision: number;
  sizeBytes: number;
  /** The size without the free pages, but with the history that is not yet compacted. */
  usedBytes: number;
  /** The alarms of all members. */
  alarms: readonly Alarm[];
}>;

const HEALTHY_WITHIN_MS = 3_000;
/** Compaction and defragmentation go through the whole database, which may be 8 GiB on a slow disk. */
const MAINTENANCE_WITHIN_MS = 900_000;

/** A status lists alarms among its errors, as `memberID:123 alarm:NOSPACE`. etcd leaves out an id of zero. */
function parseAlarm(error: string): Alarm | undefined {
  const type = /\balarm:\s*(\w+)/.exec(error)?.[1];
  return type === undefined ? undefined : { type, memberId: /\bmemberID:\s*(\d+)/.exec(error)?.[1] ?? "0" };
}

/** Manages etcd's membership and maintenance through the member on this host. Peer URLs identify the members. */
export class Etcd {
  readonly #url: string;
  readonly #credentials: Credentials;

  constructor(url: string, credentials: Credentials) {
    this.#url = url;
    this.#credentials = credentials;
  }

  async members(signal: AbortSignal): Promise<EtcdPeer[]> {
    const { members } = await this.#call<{ members: MemberReply[] }>(this.#url, "cluster/member/list", {}, signal);
    return Promise.all(
      members.map(async (listed) => {
        const clientUrl = listed.clientURLs?.[0];
        return {
          id: listed.ID,
          name: listed.name ?? "",
          peerUrl: listed.peerURLs[0] ?? "",
          clientUrl,
          learner: listed.isLearner ?? false,
          healthy: clientUrl !== undefined && (await this.#isHealthy(clientUrl, signal)),
        };
      }),
    );
  }

  /** Reads one member's own status, by default this host's. The call involves no other member, and writes nothing. */
  async status(signal: AbortSignal, clientUrl: string = this.#url): Promise<MemberStatus> {
    const reply = await this.#call<StatusReply>(clientUrl, "maintenance/status", {}, signal);
    return {
      leaderId: reply.leader,
      revision: Number(reply.header.revision ?? 0),
      sizeBytes: Number(reply.dbSize ?? 0),
      usedBytes: Number(reply.dbSizeInUse ?? 0),
      alarms: (reply.errors ?? []).flatMap((error) => parseAlarm(error) ?? []),
    };
  }

  /** Resolves to zero if the member has no limit. Before etcd 3.6, only the metrics report the quota. */
  async quotaBytes(signal: AbortSignal, clientUrl: string = this.#url): Promise<number> {
    const { body } = await callJson(`${clientUrl}/metrics`, this.#credentials, { signal });
    const value = /^etcd_server_quota_backend_bytes (\S+)$/m.exec(body.message ?? "")?.[1];
    if (value === undefined) throw new Error(`the metrics of etcd at ${clientUrl} do not have its quota`);
    return Math.max(0, Number(value));
  }

  /** Has every member drop the history before a revision. The files stay as large as they are. */
  async compact(revision: number, signal: AbortSignal): Promise<void> {
    const body = { revision, physical: true };
    await this.#call(this.#url, "kv/compaction", body, signal, MAINTENANCE_WITHIN_MS).catch((error: unknown) => {
      if (!messageOf(error).includes("revision has been compacted")) throw error;
    });
  }

  /** Rewrites one member's file without its free pages. The member serves nothing meanwhile. */
  async defragment(clientUrl: string, signal: AbortSignal): Promise<void> {
    await this.#call(clientUrl, "maintenance/defragment", {}, signal, MAINTENANCE_WITHIN_MS);
  }

  async clearAlarm({ memberId, type }: Alarm, signal: AbortSignal): Promise<void> {
    await this.#call(this.#url, "maintenance/alarm", { action: "DEACTIVATE", memberID: memberId, alarm: type }, signal);
  }

  /** A learner has no vote, so one that never starts costs no quorum. */
  async addLearner(peerUrl: string, signal: AbortSignal): Promise<void> {
    if ((await this.members(signal)).some((member) => member.peerUrl === peerUrl)) return;
    await this.#call(this.#url, "cluster/member/add", { peerURLs: [peerUrl], isLearner: true }, signal);
  }

  /**
   * Removes a member, unless that would lose the quorum. The check is repeated here, as topology's may be seconds old.
   */
  async remove(peerUrl: string, signal: AbortSignal): Promise<void> {
    const members = await this.members(signal);
    const leaving = members.find((member) => member.peerUrl === peerUrl);
    if (leaving === undefined) return;
    const remaining = members.filter((member) => member !== leaving && !member.learner);
    const healthy = remaining.filter((member) => member.healthy);
    if (!hasQuorum(remaining))
      throw new Error(
        `removing ${peerUrl} would leave ${healthy.length} healthy of ${remaining.length} members, which is no majority`,
      );

    const { leaderId } = await this.status(signal);
    // Removing the leader would stop all writes for an election.
    if (leaderId === leaving.id && leaving.healthy && leaving.clientUrl) {
      await this.#call(leaving.clientUrl, "maintenance/transfer-leadership", { targetID: healthy[0]?.id }, signal);
    }
    await this.#call(this.#url, "cluster/member/remove", { ID: leaving.id }, signal);
  }

  /** One member's NOSPACE alarm fails the plain check on all of them, though they still serve reads and vote. */
  #isHealthy(clientUrl: string, signal: AbortSignal): Promise<boolean> {
    const probe = (deadline: AbortSignal): Promise<JsonReply<unknown>> =>
      callJson(`${clientUrl}/health?exclude=${NOSPACE}`, this.#credentials, { signal: deadline });
    return withDeadline(signal, HEALTHY_WITHIN_MS, probe).then(
      ({ ok }) => ok,
      () => false,
    );
  }

  async #call<T>(url: string, method: string, body: object, signal: AbortSignal, answerWithinMs?: number): Promise<T> {
    const reply = await callJson<T>(`${url}/v3/${method}`, this.#credentials, { body, signal, answerWithinMs });
    if (!reply.ok) throw new Error(reply.body.message ?? `etcd answered ${reply.status}`);
    return reply.body;
  }
}
