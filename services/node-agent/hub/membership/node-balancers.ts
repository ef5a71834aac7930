// Judges the balancers through which nodes reach the API, in a cluster whose endpoint is `via: nodes`.
import { conditionFalse, conditionTrue, type Verdict } from "../../../../libs/api/conditions.js";
import type { BalancerReport } from "../../../../libs/api/index.js";
import { formatAddress } from "../../../../libs/base/address.js";
import { listSome } from "../../../../libs/base/text.js";
import type { JoinObstacle, PlannedMember } from "./membership-facts.js";

const addressOf = ({ entry }: PlannedMember): string => entry.node?.addresses[0] ?? "";
const namesOf = (members: readonly PlannedMember[]): string => listSome(members.map(({ entry }) => entry.name));
const isServer = (member: PlannedMember): boolean =>
  member.entry.node?.controlPlane === true && addressOf(member) !== "";

function reportOf({ host, connected }: PlannedMember): BalancerReport | undefined {
  return connected ? host?.status.apiBalancer : undefined;
}

function hasLoaded(node: PlannedMember, server: PlannedMember): boolean {
  return reportOf(node)?.peers.includes(addressOf(server)) === true;
}

function failureOf(member: PlannedMember): string | undefined {
  const problem = reportOf(member)?.problem;
  return problem ? `${member.entry.name} cannot run its balancer for the API: ${problem}` : undefined;
}

/**
 * kubeadm calls the API through the newcomer's own balancer. The nodes must also know a new API server before it joins,
 * because the one that it replaces may go right after.
 */
export function awaitedBalancer(newcomer: PlannedMember, members: readonly PlannedMember[]): JoinObstacle | undefined {
  const { name } = newcomer.entry;
  const failure = failureOf(newcomer);
  if (failure) return { reason: "BalancerFailed", message: failure };
  if (!members.filter(isServer).every((server) => hasLoaded(newcomer, server))) {
    return { reason: "ApiAddressPending", message: `${name} must still start its balancer for the API` };
  }
  if (!isServer(newcomer)) return undefined;

  // A node that cannot follow must not keep the control plane from being repaired.
  const following = members.filter(
    (node) => node.joined && node.connected && !node.host?.status.hold && !failureOf(node),
  );
  const behind = following.filter((node) => !hasLoaded(node, newcomer));
  if (behind.length === 0) return undefined;
  return { reason: "Introducing", message: `the balancers of ${namesOf(behind)} must still load ${name}` };
}

/** Says where the nodes reach the API. There is no verdict until the control plane has a node. */
export function judgeNodeBalancers(members: readonly PlannedMember[], port: number): Verdict | undefined {
  const nodes = members.filter(({ joined }) => joined);
  const servers = nodes.filter(isServer);
  if (servers.length === 0) return undefined;
  const [failure] = nodes.flatMap((node) => failureOf(node) ?? []);
  if (failure) return conditionFalse("BalancerFailed", failure);

  const addresses = servers.map((server) => formatAddress({ host: addressOf(server), port }));
  const reports = nodes.flatMap((node) => reportOf(node) ?? []);
  const isDropped = (server: PlannedMember): boolean =>
    !reports.some(({ healthy }) => healthy.includes(addressOf(server)));
  const dropped = reports.length > 0 ? servers.filter(isDropped) : [];
  const remark = dropped.length > 0 ? `; no node gets an answer from ${namesOf(dropped)}` : "";
  return conditionTrue("BalancedByNodes", `each node balances over ${addresses.join(", ")}${remark}`);
}
