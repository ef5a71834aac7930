// Reads and approves kubelets' requests for serving certificates. The planner decides which to approve.
import { ServingRequest } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { compareText, groupBy } from "../../../../../libs/base/order.js";
import type { ApiServer } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { NodeStep } from "../step.js";

/** A CertificateSigningRequest. The API server fills in `username` and `groups`, and lets nobody change the spec. */
type SigningRequest = Readonly<{
  metadata: Readonly<{ name: string; uid: string; creationTimestamp: string }>;
  spec: Readonly<{ request: string; username?: string; groups?: string[]; usages?: string[] }>;
  status?: Readonly<{ conditions?: { type: string }[] }>;
}>;

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const KUBELET_SERVING_ONLY = `fieldSelector=${encodeURIComponent("spec.signerName=kubernetes.io/kubelet-serving")}`;
const NODE_USER_PREFIX = "system:node:";
const NODE_GROUP = "system:nodes";
const SERVING_USAGES = ["digital signature", "key encipherment", "server auth"];
/** The hub shortens longer lists, and the planner must never judge a request by only some of its names. */
const MAX_NAMES = 16;
/**
 * Kubernetes deletes an approved request after an hour, but a pending one only after a day. A request that a kubelet
 * has given up would then look like its latest. A kubelet that is still waiting asks again long before this age.
 */
const ABANDONED_AFTER_MS = 3_600_000;

const createdAtMs = ({ metadata }: SigningRequest): number => Date.parse(metadata.creationTimestamp);

function isPending({ status }: SigningRequest): boolean {
  return !status?.conditions?.some(({ type }) => ["Approved", "Denied", "Failed"].includes(type));
}

function isFromNode({ spec: { username = "", groups = [] } }: SigningRequest): boolean {
  return username.startsWith(NODE_USER_PREFIX) && groups.includes(NODE_GROUP);
}

/** Rejects unless the request is for a server certificate in the name of the user who made it. */
async function requestedNames({ spec }: SigningRequest): Promise<Pick<ServingRequest, "dnsNames" | "addresses">> {
  const { request, username, usages = [] } = spec;
  const { parseCertificateRequest } = await import("./certificate-request.js");
  const { commonName, organization, dnsNames, addresses } = parseCertificateRequest(atob(request));

  if (commonName !== username || organization !== NODE_GROUP)
    throw new Error(`its subject is not ${username} in ${NODE_GROUP}`);
  if (!usages.includes("server auth") || usages.some((usage) => !SERVING_USAGES.includes(usage)))
    throw new Error("its usages are not those of a server");
  const names = dnsNames.length + addresses.length;
  if (names === 0 || names > MAX_NAMES) throw new Error(`it must have from 1 to ${MAX_NAMES} names and addresses`);
  return { dnsNames, addresses };
}

async function summarise(request: SigningRequest): Promise<ServingRequest> {
  const { name, uid } = request.metadata;
  const node = request.spec.username?.slice(NODE_USER_PREFIX.length);
  try {
    return ServingRequest.fromPartial({ name, uid, node, ...(await requestedNames(request)) });
  } catch (error) {
    return ServingRequest.fromPartial({ name, uid, node, problem: messageOf(error) });
  }
}

/** A kubelet waits only for its latest request. Times are in whole seconds, and a pending request wins a tie. */
function latestOf(requests: readonly SigningRequest[]): SigningRequest | undefined {
  const latestMs = Math.max(...requests.map(createdAtMs));
  const latest = requests.filter((request) => createdAtMs(request) === latestMs);
  return latest.find(isPending) ?? latest[0];
}

/** Lists the pending requests. It takes at most one for each node, so that no node can crowd out the others. */
export async function readServingRequests(api: ApiServer, signal: AbortSignal): Promise<ServingRequest[]> {
  const path = `${REQUESTS}?${KUBELET_SERVING_ONLY}&resourceVersion=0`;
  const { items } = await api.require<{ items: SigningRequest[] }>(path, { signal });
  const recent = items.filter((request) => Date.now() - createdAtMs(request) < ABANDONED_AFTER_MS);
  const byNode = groupBy(recent.filter(isFromNode), ({ spec }) => spec.username ?? "");
  const pending = [...byNode.values()].flatMap((requests) => latestOf(requests) ?? []).filter(isPending);

  const summaries = await Promise.all(pending.map(summarise));
  return summaries.sort((a, b) => compareText(a.node, b.node));
}

const APPROVAL = {
  type: "Approved",
  status: "True",
  reason: "OakumApproved",
  message: "The node asks for its own name and addresses.",
};

export const approveServingRequests: NodeStep = async ({ places, operation, signal }) => {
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
