// Reads and approves kubelets' requests for serving certificates. The planner decides which to approve.
import { ServingRequest } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { compareText, groupBy } from "../../../../../libs/base/order.js";
import type { ApiServer } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { Step } from "../step.js";
import { parseCertificateRequest } from "./certificate-request.js";

/** The API server fills in `username` and `groups` itself, and lets nobody change a spec. */
type SigningRequest = Readonly<{
  metadata: Readonly<{ name: string; uid: string; creationTimestamp: string }>;
  spec: Readonly<{ request: string; username?: string; groups?: string[]; usages?: string[] }>;
  status?: Readonly<{ conditions?: { type: string }[] }>;
}>;

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const OF_THE_SIGNER = `fieldSelector=${encodeURIComponent("spec.signerName=kubernetes.io/kubelet-serving")}`;
const NODE_USER_PREFIX = "system:node:";
const NODE_GROUP = "system:nodes";
const SERVING_USAGES = ["digital signature", "key encipherment", "server auth"];
/** The hub shortens long lists, and the planner must never judge a part of one. */
const MAX_NAMES = 16;
/**
 * Kubernetes deletes an approved request after an hour, but a pending one only after a day, so one that a kubelet has
 * given up would then look like its latest. A kubelet that still waits asks again long before that.
 */
const ABANDONED_AFTER_MS = 3_600_000;

const createdAtMs = ({ metadata }: SigningRequest): number => Date.parse(metadata.creationTimestamp);

function isPending({ status }: SigningRequest): boolean {
  return !status?.conditions?.some(({ type }) => ["Approved", "Denied", "Failed"].includes(type));
}

function isFromNode({ spec: { username = "", groups = [] } }: SigningRequest): boolean {
  return username.startsWith(NODE_USER_PREFIX) && groups.includes(NODE_GROUP);
}

/** Throws unless it is a request for a server certificate in the name of whoever made it. */
function namesAskedFor({ spec }: SigningRequest): Pick<ServingRequest, "dnsNames" | "addresses"> {
  const { request, username, usages = [] } = spec;
  const { commonName, organization, dnsNames, addresses } = parseCertificateRequest(atob(request));
  if (commonName !== username || organization !== NODE_GROUP)
    throw new Error(`its subject is not ${username} in ${NODE_GROUP}`);
  if (!usages.includes("server auth") || usages.some((usage) => !SERVING_USAGES.includes(usage)))
    throw new Error("its usages are not those of a server");
  const names = dnsNames.length + addresses.length;
  if (names === 0 || names > MAX_NAMES) throw new Error(`it must have from 1 to ${MAX_NAMES} names and addresses`);
  return { dnsNames, addresses };
}

function summarise(request: SigningRequest): ServingRequest {
  const { name, uid } = request.metadata;
  const node = request.spec.username?.slice(NODE_USER_PREFIX.length);
  try {
    return ServingRequest.fromPartial({ name, uid, node, ...namesAskedFor(request) });
  } catch (error) {
    return ServingRequest.fromPartial({ name, uid, node, problem: messageOf(error) });
  }
}

/** A kubelet waits only for its latest request. Times are in whole seconds, so in a tie a pending one counts. */
function latestOf(requests: readonly SigningRequest[]): SigningRequest | undefined {
  const latestMs = Math.max(...requests.map(createdAtMs));
  const latest = requests.filter((request) => createdAtMs(request) === latestMs);
  return latest.find(isPending) ?? latest[0];
}

/** At most one for each node, so that no node can crowd out the others. */
export async function readServingRequests(api: ApiServer, signal: AbortSignal): Promise<ServingRequest[]> {
  const path = `${REQUESTS}?${OF_THE_SIGNER}&resourceVersion=0`;
  const { items } = await api.require<{ items: SigningRequest[] }>(path, { signal });
  const recent = items.filter((request) => Date.now() - createdAtMs(request) < ABANDONED_AFTER_MS);
  return [...groupBy(recent.filter(isFromNode), ({ spec }) => spec.username ?? "").values()]
    .flatMap((requests) => latestOf(requests) ?? [])
    .filter(isPending)
    .map(summarise)
    .sort((a, b) => compareText(a.node, b.node));
}

const APPROVAL = {
  type: "Approved",
  status: "True",
  reason: "OakumApproved",
  message: "The node asks for its own name and addresses.",
};

export const approveServingRequests: Step = async ({ places, operation, signal }) => {
  const api = await apiServerAt(places);
  for (const { name, uid } of operation.servingRequests) {
    const path = `${REQUESTS}/${encodeURIComponent(name)}`;
    const request = await api.ifThere<SigningRequest>(path, { signal });
    // Another request may have taken the name since the planner judged this one.
    if (request?.metadata.uid !== uid || !isPending(request)) continue;
    // The body has the version that was just read, so the API server refuses it if the object has changed.
    const body = { ...request, status: { conditions: [...(request.status?.conditions ?? []), APPROVAL] } };
    await api.ifThere(`${path}/approval`, { method: "PUT", body, signal });
  }
};
