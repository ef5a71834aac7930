// Decides which kubelets get the serving certificate that they ask for.

import { NodeAction, type ServingRequest } from "../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../libs/api/labels.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { isAddress, isInNetwork, normalAddress } from "../../../../libs/base/networks.js";
import { groupBy } from "../../../../libs/base/order.js";
import { listSome, quote } from "../../../../libs/base/text.js";
import { NODE_BALANCER } from "../../../../libs/model/kubernetes/endpoint.js";
import type { Facts, Member } from "./facts/facts.js";
import { combine, type Decision, NOTHING, wait } from "./steps/decision.js";
import { run } from "./steps/operations.js";

/** The names and addresses that a certificate must not have, unless they are the node's by right. */
type Reserved = Readonly<{
  serviceNetworks: readonly string[];
  /** The names that clients of the API trust, as the cluster's CA signs the API's certificate too. */
  namesOfApi: readonly string[];
  membersByAddress: ReadonlyMap<string, readonly Member[]>;
}>;

function normalName(name: string): string {
  return isAddress(name) ? normalAddress(name) : name;
}

function reservedIn({ infrastructure, controlPlane, members }: Facts): Reserved {
  const { spec, status } = infrastructure ?? {};
  const certSans = controlPlane?.record?.spec.template?.bootstrap?.apiServer?.certSans ?? [];
  const addressesOfApi = [spec?.endpoint?.address ?? "", status?.endpoint?.address ?? "", NODE_BALANCER.host];
  const namesOfApi = ["kubernetes", ...addressesOfApi, ...certSans];
  const staying = members.filter(({ isLeaving }) => !isLeaving);
  return {
    serviceNetworks: spec?.network?.services ?? [],
    namesOfApi: namesOfApi.map(normalName),
    membersByAddress: groupBy(staying, ({ address }) => address),
  };
}

function asksForCertificates({ machine }: Member): boolean {
  const { kubelet = {}, kubeletExtraArgs = {} } = machine.spec.bootstrap ?? {};
  return kubelet.serverTLSBootstrap === true || kubeletExtraArgs["rotate-server-certificates"] === "true";
}

/** A host reports its own addresses, so one that has been broken into could claim an address that is not its own. */
function belongsToAnother(reserved: Reserved, member: Member, name: string): boolean {
  if (reserved.serviceNetworks.some((network) => isInNetwork(network, name))) return true;
  if (member.group !== CONTROL_PLANE && reserved.namesOfApi.includes(name)) return true;
  return reserved.membersByAddress.get(name)?.some((other) => other !== member) ?? false;
}

/** Explains why a request may not be approved, or returns undefined if it may. */
function objectionTo(reserved: Reserved, member: Member, request: ServingRequest): string | undefined {
  const { problem, dnsNames, addresses } = request;
  if (problem !== "") return problem;
  // A node's own addresses are those that its kubelet was told to use, and those that its provider has named.
  const own = [...member.addresses, ...member.machine.status.addresses].map(normalName);
  const unknown = [
    ...dnsNames.filter((name) => name !== member.name),
    ...addresses.filter((address) => !own.includes(address)),
  ];
  if (unknown.length > 0) return `oakum does not know ${listSome(unknown.map(quote))} as the node's`;
  const taken = [...dnsNames, ...addresses].find((name) => belongsToAnother(reserved, member, name));
  return taken && `${quote(taken)} also stands for the API, a Service or another node`;
}

/** A request that is not approved is not denied either, so that people or another approver can still decide on it. */
function leaveToPeople(member: Member, request: ServingRequest, objection: string): Decision {
  const message = `the serving certificate that ${member.name} asks for is not approved: ${objection}`;
  const remedy = `check the request ${quote(request.name)}, and decide with \`kubectl certificate approve\` or \`deny\``;
  return wait(member.reference, "CertificateNotApproved", message, { remedy, resting: true });
}

export function planServingRequests(facts: Facts): Decision {
  const requestByNode = new Map(facts.view?.servingRequests.map((request) => [request.node, request]));
  if (requestByNode.size === 0) return NOTHING;
  const reserved = reservedIn(facts);
  const approved: ServingRequest[] = [];
  const refusals: Decision[] = [];
  for (const member of facts.members) {
    const request = requestByNode.get(member.name);
    if (request === undefined || member.node === undefined || !asksForCertificates(member)) continue;
    const objection = objectionTo(reserved, member, request);
    if (objection === undefined) approved.push(request);
    else refusals.push(leaveToPeople(member, request, objection));
  }
  if (approved.length === 0) return combine(refusals);

  const key = digestOf(approved.map(({ uid }) => uid));
  const approving = run(facts, { action: NodeAction.APPROVE_SERVING_REQUESTS, servingRequests: approved, key });
  return combine([...refusals, approving]);
}
