import { conditionOf, HELD, MEMBER } from "../../../../libs/api/conditions.js";
import type { ClusterMembershipSpec, Host, Machine, MemberNode } from "../../../../libs/api/index.js";
import { MEMBER_FINALIZER, type Whole } from "../../../../libs/api/kinds.js";
import { CONTROL_PLANE, GROUP_LABEL } from "../../../../libs/api/labels.js";
import { isInNetwork, normalNetwork, withoutPrefix } from "../../../../libs/base/networks.js";
import { sortedByName } from "../../../../libs/base/order.js";
import { chooseNodeAddresses, hasJoined } from "../../../../libs/model/kubernetes/node-address.js";
import { managesPodNetwork } from "../../../../libs/model/kubernetes/pod-network.js";
import { latestView } from "../../../../libs/model/kubernetes/view.js";
import { isConnected } from "../../../../libs/model/machine/spare-hosts.js";
import type { MembershipFacts, PlannedMember } from "./membership-facts.js";
import { apiAddressOwner, electable } from "./plan-api-address.js";

const isNode = ({ spec, status }: Whole<Machine>): boolean => spec.versions !== undefined && !status.simulated;
const reasonOf = (machine: Whole<Machine>): string => conditionOf(machine, MEMBER)?.reason ?? "";

/** A deleted node stays a member until it has been drained and has left etcd, as it needs the others for that. */
function isMember(machine: Whole<Machine>): boolean {
  const { deletingSince, finalizers } = machine.metadata;
  return (
    machine.status.instanceId !== "" && (!deletingSince || (isNode(machine) && finalizers.includes(MEMBER_FINALIZER)))
  );
}

/** Lists a cluster's members. Firewalls, keepalived's peers and the routes to pods all follow from this one list. */
export function planMembers(
  facts: MembershipFacts,
): Readonly<{ spec: ClusterMembershipSpec; members: PlannedMember[] }> {
  const { infrastructure, hostOf, before } = facts;
  const machines = sortedByName(facts.machines.filter(isMember));
  const isControlPlane = ({ metadata }: Whole<Machine>): boolean => metadata.labels[GROUP_LABEL] === CONTROL_PLANE;
  const view = latestView(machines.map(hostOf));
  const podsOf = new Map(view?.nodes.map(({ name, podNetworks }) => [name, podNetworks]));
  const earlier = new Map(before?.members.map(({ node }) => [node?.machineUid, node]));
  const ranges = (managesPodNetwork(infrastructure?.network) && infrastructure?.network?.pods) || [];
  // A Node's own report is not trusted to route traffic to it from outside the cluster's pod networks.
  const isForPods = (network: string): boolean =>
    normalNetwork(network) === network && ranges.some((range) => isInNetwork(range, withoutPrefix(network)));

  function nodeOf(machine: Whole<Machine>, host: Whole<Host> | undefined, leaving: boolean): MemberNode {
    const { name, uid } = machine.metadata;
    const was = earlier.get(uid);
    const controlPlane = isControlPlane(machine);
    // A node that has joined keeps its addresses, whatever its host reports later.
    const isSettled = was?.addresses.length && hasJoined(machine, host);
    const podNetworks = view ? podsOf.get(host?.status.kubernetes?.node || name) : was?.podNetworks;
    return {
      machineUid: uid,
      addresses: isSettled ? was.addresses : chooseNodeAddresses(machine, host, infrastructure),
      controlPlane,
      podNetworks: podNetworks?.filter(isForPods) ?? [],
      mayHoldApiAddress: was?.mayHoldApiAddress ?? false,
      yielding: controlPlane && (leaving || ["Upgrading", "Maintenance", HELD].includes(reasonOf(machine) ?? "")),
    };
  }

  const members = machines.map((machine): PlannedMember => {
    const { metadata, status } = machine;
    const host = hostOf(machine);
    const leaving = metadata.deletingSince !== undefined || reasonOf(machine) === "Leaving";
    const node = isNode(machine) ? nodeOf(machine, host, leaving) : undefined;
    const addresses = node ? [...new Set([...status.addresses, ...node.addresses])] : status.addresses;
    const connected = host !== undefined && isConnected(host);
    const joined = hasJoined(machine, host);
    return { entry: { name: metadata.name, addresses, node }, machine, host, connected, joined, leaving };
  });

  const owner = apiAddressOwner(members, infrastructure);
  const chosen = owner ? [] : electable(members, facts);
  for (const member of members) if (member.entry.node) member.entry.node.mayHoldApiAddress = chosen.includes(member);
  return { spec: { members: members.map(({ entry }) => entry), apiAddressOwner: owner }, members };
}
