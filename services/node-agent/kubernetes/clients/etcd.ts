import type { EtcdMember } from "../../../../libs/api/index.js";
import { withDeadline } from "../../../../libs/base/waiting.js";
import { hasQuorum } from "../../../../libs/kubernetes/quorum.js";
import type { Credentials } from "../../../../libs/pki/identity.js";
import { callJson } from "./json-client.js";

/** As etcd's JSON gateway writes it, where what is empty or false is left out. */
type Listed = Readonly<{ ID: string; name?: string; peerURLs: string[]; clientURLs?: string[]; isLearner?: boolean }>;
type Member = EtcdMember & Readonly<{ id: string; clientUrl: string | undefined }>;

const HEALTHY_WITHIN_MS = 3_000;

/** The membership of etcd, through the member on this host. Members are known by their peer URLs. */
export class Etcd {
  readonly #url: string;
  readonly #credentials: Credentials;

  constructor(url: string, credentials: Credentials) {
    this.#url = url;
    this.#credentials = credentials;
  }

  async members(signal: AbortSignal): Promise<Member[]> {
    const { members } = await this.#call<{ members: Listed[] }>(this.#url, "cluster/member/list", {}, signal);
    return Promise.all(
      members.map(
        async ({
          ID: id,
          name = "",
          peerURLs: [peerUrl = ""],
          clientURLs: [clientUrl] = [],
          isLearner: learner = false,
        }) => {
          const probe = (soon: AbortSignal) => callJson(`${clientUrl}/health`, this.#credentials, { signal: soon });
          const healthy =
            clientUrl !== undefined &&
            (await withDeadline(signal, HEALTHY_WITHIN_MS, probe).then(
              ({ ok }) => ok,
              () => false,
            ));
          return { id, name, peerUrl, clientUrl, learner, healthy };
        },
      ),
    );
  }

  /** A learner has no vote, so one that never starts costs no quorum. */
  async addLearner(peerUrl: string, signal: AbortSignal): Promise<void> {
    if ((await this.members(signal)).some((member) => member.peerUrl === peerUrl)) return;
    await this.#call(this.#url, "cluster/member/add", { peerURLs: [peerUrl], isLearner: true }, signal);
  }

  /** Checks the quorum itself: what topology saw may be seconds old. */
  async remove(peerUrl: string, signal: AbortSignal): Promise<void> {
    const members = await this.members(signal);
    const leaving = members.find((member) => member.peerUrl === peerUrl);
    if (leaving === undefined) return;
    const left = members.filter((member) => member !== leaving && !member.learner);
    const healthy = left.filter((member) => member.healthy);
    if (!hasQuorum(left))
      throw new Error(
        `removing ${peerUrl} would leave ${healthy.length} healthy of ${left.length} members, which is no majority`,
      );

    const { leader } = await this.#call<{ leader?: string }>(this.#url, "maintenance/status", {}, signal);
    // Removing the leader would stop all writes for an election.
    if (leader === leaving.id && leaving.healthy && leaving.clientUrl) {
      await this.#call(leaving.clientUrl, "maintenance/transfer-leadership", { targetID: healthy[0]?.id }, signal);
    }
    await this.#call(this.#url, "cluster/member/remove", { ID: leaving.id }, signal);
  }

  async #call<T>(url: string, method: string, body: object, signal: AbortSignal): Promise<T> {
    const reply = await callJson<T>(`${url}/v3/${method}`, this.#credentials, { body, signal });
    if (!reply.ok) throw new Error(reply.body.message ?? `etcd answered ${reply.status}`);
    return reply.body;
  }
}
