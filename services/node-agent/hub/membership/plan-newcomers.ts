// Decides when a machine may join Kubernetes: it needs a usable address, and the other nodes must have let it in.

import type { ClusterMembershipSpec, Host, InfrastructureSpec, Newcomer } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { isInNetwork, isSameFamily } from "../../../../libs/base/networks.js";
import { listSome } from "../../../../libs/base/text.js";
import { isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { familiesOf, steadyAddressesOf } from "../../../../libs/model/kubernetes/node-address.js";
import { managesPodNetwork, podNetworkOf, ROUTED } from "../../../../libs/model/kubernetes/pod-network.js";
import type { JoinObstacle, PlannedMember } from "./membership-facts.js";
import { awaitedBalancer } from "./node-balancers.js";

const addressesOf = ({ entry }: PlannedMember): string[] => entry.node?.addresses ?? [];
const listNames = (members: readonly PlannedMember[]): string => listSome(members.map(({ entry }) => entry.name));

function missingAddress(newcomer: PlannedMember, infrastructure: InfrastructureSpec): JoinObstacle | undefined {
  const { network } = infrastructure;
  const needed = familiesOf(infrastructure).slice(0, managesPodNetwork(network) ? 2 : 1);
  const lacking = needed.find((family) => !addressesOf(newcomer).some((address) => isSameFamily(address, family)));
  if (lacking === undefined) return undefined;
  const ranges = network?.nodes.filter((range) => isSameFamily(range, lacking)) ?? [];
  const what = ranges.length > 0 ? `address in ${ranges.join(" or ")}` : `IPv${lacking.includes(":") ? 6 : 4} address`;
  const has = listSome(steadyAddressesOf(newcomer.machine, newcomer.host, infrastructure)) || "none";
  return {
    reason: "NoNodeAddress",
    message: `${newcomer.entry.name} has no ${what} (it has ${has}); give its host one`,
  };
}

/** A routed pod network needs all nodes on one link, because a route's next hop must be a direct neighbour. */
function outOfReach(newcomer: PlannedMember, nodes: readonly PlannedMember[]): JoinObstacle | undefined {
  const networks = newcomer.host?.status.facts?.networks ?? [];
  const far = nodes.flatMap(addressesOf).find((address) => !networks.some((each) => isInNetwork(each, address)));
  if (far === undefined || !newcomer.connected) return undefined;
  return {
    reason: "NotOnNodeNetwork",
    message: `${newcomer.entry.name} is not on the network of the node at ${far}, which a routed pod network needs; move it there, or make a cluster with podNetwork: vxlan`,
  };
}

/** If the API's address is one host's own, that host and no other must be the control plane. */
function tiedAddress({ entry }: PlannedMember, owner: string): JoinObstacle | undefined {
  const isOwner = owner === entry.name;
  const isControlPlane = entry.node?.controlPlane ?? false;
  if (owner === "" || isOwner === isControlPlane) return undefined;
  return {
    reason: "ApiAddressTaken",
    message: `the API's address is ${owner}'s own, so only that host can be the control plane; keep it so and upgrade in place, or make a cluster with a free address`,
  };
}

/** Says what each machine that has not joined is waiting for. An admission is final, as the join may be under way. */
export function planNewcomers(
  members: readonly PlannedMember[],
  { apiAddressOwner }: ClusterMembershipSpec,
  infrastructure: InfrastructureSpec | undefined,
  before: readonly Newcomer[],
  hasLoaded: (host: Whole<Host>) => boolean,
): Newcomer[] {
  const newcomers = members.filter(({ entry, joined }) => entry.node && !joined);
  if (infrastructure === undefined || newcomers.length === 0) return [];
  const nodes = members.filter(({ entry, joined }) => entry.node && joined);
  const isBehind = ({ host }: PlannedMember): boolean => host === undefined || !hasLoaded(host);
  // A silent node must not keep its own replacement out. It catches up when it is back.
  const behind = nodes.filter((node) => node.connected && isBehind(node));
  const held = nodes.filter(({ entry, host, connected }) => entry.node?.controlPlane && connected && host?.status.hold);

  function unknownToOthers(newcomer: PlannedMember): JoinObstacle | undefined {
    const { name, node } = newcomer.entry;
    if (node?.controlPlane && held.length > 0)
      return { reason: "MemberHeld", message: `${listNames(held)} cannot let ${name} in while held; lift the hold` };
    if (isBehind(newcomer)) return { reason: "Introducing", message: `${name} must still load the list of members` };
    return behind.length > 0
      ? { reason: "Introducing", message: `${listNames(behind)} must still let ${name} in` }
      : undefined;
  }

  const admitted = new Map(before.filter(({ reason }) => reason === "").map((each) => [each.machineUid, each]));
  return newcomers.map((newcomer) => {
    const machineUid = newcomer.machine.metadata.uid;
    const [address = ""] = addressesOf(newcomer);
    const earlier = admitted.get(machineUid);
    if (earlier?.address === address) return earlier;
    const obstacle =
      missingAddress(newcomer, infrastructure) ??
      tiedAddress(newcomer, apiAddressOwner) ??
      (podNetworkOf(infrastructure.network) === ROUTED ? outOfReach(newcomer, nodes) : undefined) ??
      unknownToOthers(newcomer) ??
      (isBalancedByNodes(infrastructure.endpoint) ? awaitedBalancer(newcomer, members) : undefined);
    return { machineUid, address, reason: "", message: "", ...obstacle };
  });
}
