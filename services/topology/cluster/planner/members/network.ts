// The steps in which a machine waits for the other hosts: to be let in before it joins, and to be left out before it
// goes.

import { API_ADDRESS_HELD, conditionOf, MEMBER } from "../../../../../libs/api/conditions.js";
import { ConditionStatus, NodeAction } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import { knownReason } from "../../../../../libs/api/reasons.js";
import { listSome } from "../../../../../libs/base/text.js";
import { effectiveSpec, hasProviderBalancer, isHeldByHosts } from "../../../../../libs/model/kubernetes/endpoint.js";
import { whyStillListed } from "../../../../../libs/model/machine/followers.js";
import { hasPartIn } from "../../../../../libs/model/machine/ingresses.js";
import { type Facts, isRunningAny, type Member, namesOf } from "../facts/facts.js";
import { DONE, inOrder, type Progress, waitFor } from "../steps/progress.js";

/** The hub has the other hosts open their firewalls to a newcomer, and reports how far that is. */
function awaitIntroduction({ name, reference, address, newcomer }: Member): Progress {
  if (newcomer?.address !== address) {
    return waitFor(reference, "Introducing", `${name} is being added to the list of members`);
  }
  return newcomer.reason === "" ? DONE : waitFor(reference, knownReason(newcomer.reason), newcomer.message);
}

/**
 * kubeadm and the kubelet call the API's address from the start. Until a machine is chosen to be first, none has it.
 */
function awaitApiAddress(facts: Facts, member: Member): Progress {
  const { membership } = facts.snapshot;
  const isFirst = facts.initializedAt === undefined && facts.controlPlane?.record?.status.firstMachine === member.uid;
  if (!isFirst || !isHeldByHosts(effectiveSpec(facts.infrastructure)?.endpoint)) return DONE;
  const isOnlyHolder = membership.status.apiAddressHolders.join() === member.name;
  if (isOnlyHolder || isRunningAny(member, [NodeAction.INIT])) return DONE;

  const cause = conditionOf(membership, API_ADDRESS_HELD)?.message;
  const message = `${member.name} must have the API's address before kubeadm runs${cause ? `: ${cause}` : ""}`;
  return waitFor(member.reference, "ApiAddressPending", message);
}

function waitForApiBalancer({ infrastructure }: Facts, { reference }: Member, reason: Reason, what: string): Progress {
  const cause = infrastructure?.status.apiBalancer?.conditions[0]?.message;
  return waitFor(reference, reason, cause ? `${what}: ${cause}` : what);
}

/** kubeadm calls the API through the load balancer, which at first has no other member to lead to. */
function awaitPlaceInApiBalancer(facts: Facts, member: Member): Progress {
  const { name, group } = member;
  if (group !== CONTROL_PLANE || !hasProviderBalancer(facts.infrastructure)) return DONE;
  if (facts.infrastructure?.status.apiBalancer?.serving.includes(name)) return DONE;
  return waitForApiBalancer(facts, member, "ApiAddressPending", `${name} is being added to the API's load balancer`);
}

function awaitRemovalFromApiBalancer(facts: Facts, member: Member): Progress {
  const { name, group } = member;
  if (group !== CONTROL_PLANE || !hasProviderBalancer(facts.infrastructure)) return DONE;
  if (facts.infrastructure?.status.apiBalancer?.withdrawn.includes(name)) return DONE;
  return waitForApiBalancer(facts, member, "Withdrawing", `${name} is being taken out of the API's load balancer`);
}

/**
 * A step that is done once the network is ready for a machine to run kubeadm's init or join, or to be added to etcd.
 */
export function awaitNetwork(facts: Facts, member: Member): Progress {
  if (member.hasJoined) return DONE;
  const onHosts = [() => awaitIntroduction(member), () => awaitApiAddress(facts, member)];
  return inOrder([...(member.machine.status.simulated ? [] : onHosts), () => awaitPlaceInApiBalancer(facts, member)]);
}

function canTakeApiAddress({ peerUrl, isConnected, isHeld, claim, machine }: Member): boolean {
  const isInCluster = conditionOf(machine, MEMBER)?.status === ConditionStatus.TRUE;
  return peerUrl !== "" && isConnected && !isHeld && claim === undefined && isInCluster;
}

function awaitApiAddressHandover(facts: Facts, member: Member): Progress {
  const { name, reference } = member;
  const { spec, status } = facts.snapshot.membership;
  // A held host changes nothing. It gives the address up by itself if its API server stops.
  if (member.isHeld || !status.apiAddressHolders.includes(name)) return DONE;
  const isFloating = spec.members.some((each) => each.name === name && each.node?.mayHoldApiAddress);
  const successors = (facts.controlPlane?.members ?? []).filter(
    (other) => other !== member && canTakeApiAddress(other),
  );
  // With nobody fit to take the address over, there is nothing to wait for.
  if (!isFloating || successors.length === 0) return DONE;
  const message = `${name} is handing the API's address over to one of ${listSome(namesOf(successors))}`;
  return waitFor(reference, "HandingOver", message);
}

function awaitIngresses({ infrastructure }: Facts, { name, group, reference, hasServed }: Member): Progress {
  if (infrastructure === undefined || !hasServed || !hasPartIn(infrastructure.spec.ingresses, group)) return DONE;
  if (infrastructure.status.withdrawn.includes(name)) return DONE;
  const cause = infrastructure.status.ingresses
    .flatMap(({ conditions }) => conditions)
    .find(({ status }) => status !== ConditionStatus.TRUE);
  const message = `${name} is being taken out of its ingresses${cause ? `: ${cause.message}` : ""}`;
  return waitFor(reference, "Withdrawing", message);
}

/** A step that is done once a machine holds no shared address and gets no more connections. Only then is it drained. */
export function awaitWithdrawal(facts: Facts, member: Member): Progress {
  return inOrder([
    () => awaitApiAddressHandover(facts, member),
    () => awaitRemovalFromApiBalancer(facts, member),
    () => awaitIngresses(facts, member),
  ]);
}

/** A step that is done once no host has the leaving machine among its peers. */
export function awaitFollowers({ host, reference, hasServed }: Member): Progress {
  const cause = hasServed ? whyStillListed(host) : undefined;
  return cause === undefined ? DONE : waitFor(reference, "StillListed", cause);
}
