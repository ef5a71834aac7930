import type { ClusterMembershipSpec, Host, InfrastructureSpec, Newcomer } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { isInNetwork, isSameFamily } from "../../../../libs/base/networks.js";
import { listSome } from "../../../../libs/base/text.js";
import { familiesOf, steadyAddressesOf } from "../../../../libs/model/kubernetes/node-address.js";
import { isRouted } from "../../../../libs/model/kubernetes/pod-network.js";
import type { Member } from "./membership-facts.js";

type Obstacle = Readonly<{ reason: Reason; message: string }>;

const addressesOf = ({ entry }: Member): string[] => entry.node?.addresses ?? [];
const namesOf = (members: readonly Member[]): string => listSome(members.map(({ entry }) => entry.name));

function missingAddress(one: Member, infrastructure: InfrastructureSpec): Obstacle | undefined {
  const { network } = infrastructure;
  const needed = familiesOf(infrastructure).slice(0, isRouted(network) ? 2 : 1);
  const lacking = needed.find((family) => !addressesOf(one).some((address) => isSameFamily(address, family)));
  if (lacking === undefined) return undefined;
  const ranges = network?.nodes.filter((range) => isSameFamily(range, lacking)) ?? [];
  const what = ranges.length > 0 ? `address in ${ranges.join(" or ")}` : `IPv${lacking.includes(":") ? 6 : 4} address`;
  const has = listSome(steadyAddressesOf(one.machine, one.host, infrastructure)) || "none";
  return { reason: "NoNodeAddress", message: `${one.entry.name} has no ${what} (it has ${has}); give its host one` };
}

/** A route's next hop must be a neighbour. */
function outOfReach(one: Member, nodes: readonly Member[]): Obstacle | undefined {
  const networks = one.host?.status.facts?.networks ?? [];
  const far = nodes.flatMap(addressesOf).find((address) => !networks.some((each) => isInNetwork(each, address)));
  if (far === undefined || !one.connected) return undefined;
  return {
    reason: "NotOnNodeNetwork",
    message: `${one.entry.name} is not on the network of the node at ${far}, which a routed pod network needs; move it there, or make a cluster with podNetwork: own`,
  };
}

function tiedAddress({ entry }: Member, owner: string): Obstacle | undefined {
  if (owner === "" || (owner === entry.name) === entry.node?.controlPlane) return undefined;
  if (owner !== entry.name && !entry.node?.controlPlane) return undefined;
  return {
    reason: "ApiAddressTaken",
    message: `the API's address is ${owner}'s own, so only that host can be the control plane; keep it so and upgrade in place, or make a cluster with a free address`,
  };
}

/** What each machine that has not joined waits for. Once it may, that stands, as its join may be under way. */
export function planNewcomers(
  members: readonly Member[],
  { apiAddressOwner }: ClusterMembershipSpec,
  infrastructure: InfrastructureSpec | undefined,
  before: readonly Newcomer[],
  hasLoaded: (host: Whole<Host>) => boolean,
): Newcomer[] {
  const newcomers = members.filter(({ entry, joined }) => entry.node && !joined);
  if (infrastructure === undefined || newcomers.length === 0) return [];
  const nodes = members.filter(({ entry, joined }) => entry.node && joined);
  const isBehind = ({ host }: Member): boolean => host === undefined || !hasLoaded(host);
  // A silent node must not keep its own replacement out. It catches up when it is back.
  const behind = nodes.filter((node) => node.connected && isBehind(node));
  const held = nodes.filter(({ entry, host, connected }) => entry.node?.controlPlane && connected && host?.status.hold);

  function unknownToOthers(one: Member): Obstacle | undefined {
    const { name, node } = one.entry;
    if (node?.controlPlane && held.length > 0)
      return { reason: "MemberHeld", message: `${namesOf(held)} cannot let ${name} in while held; lift the hold` };
    if (isBehind(one)) return { reason: "Introducing", message: `${name} must still load the list of members` };
    return behind.length > 0
      ? { reason: "Introducing", message: `${namesOf(behind)} must still let ${name} in` }
      : undefined;
  }

  const admitted = new Map(before.flatMap((each) => (each.reason === "" ? [[each.machineUid, each]] : [])));
  return newcomers.map((one) => {
    const machineUid = one.machine.metadata.uid;
    const [address = ""] = addressesOf(one);
    const earlier = admitted.get(machineUid);
    if (earlier?.address === address) return earlier;
    const obstacle =
      missingAddress(one, infrastructure) ??
      tiedAddress(one, apiAddressOwner) ??
      (isRouted(infrastructure.network) ? outOfReach(one, nodes) : undefined) ??
      unknownToOthers(one);
    return { machineUid, address, reason: "", message: "", ...obstacle };
  });
}
