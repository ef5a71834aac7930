import { API_ADDRESS_HELD, conditionOf, MEMBER, READY } from "../../../libs/api/conditions.js";
import { type ClusterMembership, ConditionStatus, NodeAction } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { knownReason } from "../../../libs/api/reasons.js";
import { listSome } from "../../../libs/base/text.js";
import { effectiveSpec, isHeldByHosts } from "../../../libs/kubernetes/endpoint.js";
import { hasJoined } from "../../../libs/kubernetes/node-address.js";
import { hasPartIn } from "../../../libs/machines/ingresses.js";
import type { Member } from "./observe.js";
import type { Pass } from "./pass.js";

/** With nobody fit to take the API's address over, there is nothing to wait for. */
function hasHandedOver(pass: Pass, { name, reference, held }: Member): boolean {
  const { spec, status } = pass.state.membership ?? {};
  const isFloating = spec?.members.some((each) => each.name === name && each.node?.mayHoldApiAddress);
  const heirs = pass.observed.members.filter(
    (other) =>
      other.name !== name &&
      other.peerUrl !== "" &&
      other.connected &&
      !other.held &&
      !other.claim &&
      conditionOf(other.machine, MEMBER)?.status === ConditionStatus.TRUE,
  );
  // A held host changes nothing. It gives the address up by itself if its API server stops.
  if (held || !isFloating || !status?.apiAddressHolders.includes(name) || heirs.length === 0) return true;
  const names = listSome(heirs.map((heir) => heir.name));
  pass.wait(reference, "HandingOver", `${name} is handing the API's address over to one of ${names}`);
  return false;
}

/** Whether no ingress sends a machine connections any more, or keeps its address there. Nothing is drained before that. */
export function isWithdrawn(pass: Pass, member: Member): boolean {
  const { name, group, reference, machine } = member;
  if (!hasHandedOver(pass, member)) return false;
  const { spec, status } = pass.observed.infrastructure ?? {};
  if (!hasPartIn(spec?.ingresses ?? [], group) || !machine.status.firstReadyAt || status?.withdrawn.includes(name))
    return true;
  const cause = status?.ingresses
    .flatMap(({ conditions }) => conditions)
    .find((condition) => condition.status !== ConditionStatus.TRUE);
  pass.wait(
    reference,
    "Withdrawing",
    `${name} is being taken out of its ingresses${cause ? `: ${cause.message}` : ""}`,
  );
  return false;
}

export function noteIngresses(pass: Pass): void {
  const { spec, status } = pass.observed.infrastructure ?? {};
  const troubled = (status?.ingresses ?? []).flatMap((ingress) => {
    const ready = conditionOf({ ...pass.cluster, status: ingress }, READY);
    return ready?.status === ConditionStatus.TRUE ? [] : `the ingress ${ingress.name}: ${ready?.message}`;
  });
  const isLate = ({ name, group, leaving, claim, machine }: Member): boolean =>
    !leaving &&
    !claim &&
    Boolean(machine.status.firstReadyAt) &&
    hasPartIn(spec?.ingresses ?? [], group) &&
    !status?.serving.includes(name);
  const late = pass.observed.members.filter(isLate).map(({ name }) => name);
  if (troubled.length === 0 && late.length > 0)
    troubled.push(`${listSome(late)} must still take part in the ingresses`);
  for (const message of troubled) pass.wait(pass.subject, "IngressPending", message);
  const held = pass.state.membership && conditionOf(pass.state.membership, API_ADDRESS_HELD);
  if (pass.observed.initializedAt && held?.status === ConditionStatus.FALSE)
    pass.wait(pass.subject, knownReason(held.reason), held.message);
}

/** Whether a machine may run kubeadm's init or join, or be added to etcd. If not, it says what it waits for. */
export function mayJoin(pass: Pass, member: Member): boolean {
  const { name, uid, reference, address, machine, host } = member;
  const { membership } = pass.state;
  if (membership === undefined || machine.status.simulated || hasJoined(machine, host)) return true;
  const newcomer = membership.status.newcomers.find((each) => each.machineUid === uid && each.address === address);
  const { reason = "Introducing", message = `${name} is being added to the list of members` } = newcomer ?? {};
  if (reason !== "") pass.wait(reference, knownReason(reason), message);
  return reason === "" && mayInitialise(pass, member, membership);
}

/** kubeadm and the kubelet call the API's address from the start. Until a machine is chosen to be first, none has it. */
function mayInitialise(pass: Pass, member: Member, membership: Whole<ClusterMembership>): boolean {
  const { initializedAt, groups, infrastructure } = pass.observed;
  const first = groups.find(({ isControlPlane }) => isControlPlane)?.record?.status.firstMachine;
  if (initializedAt || first !== member.uid || !isHeldByHosts(effectiveSpec(infrastructure)?.endpoint)) return true;
  if (membership.status.apiAddressHolders.join() === member.name) return true;
  if (pass.operations.isRunningFor(member, [NodeAction.INIT])) return true;
  const cause = conditionOf(membership, API_ADDRESS_HELD)?.message;
  const message = `${member.name} must have the API's address before kubeadm runs${cause ? `: ${cause}` : ""}`;
  pass.wait(member.reference, "ApiAddressPending", message);
  return false;
}
