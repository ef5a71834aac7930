// An ingress that the cluster's own hosts run. They balance the connections, and one of them holds the address by VRRP.

import type { Verdict } from "../../../libs/api/conditions.js";
import { conditionFalse, conditionTrue } from "../../../libs/api/conditions.js";
import type { BalancerReport, Ingress, IngressMachine, IngressStatus } from "../../../libs/api/index.js";
import { groupOf } from "../../../libs/api/labels.js";
import { digestOf } from "../../../libs/base/digest.js";
import { listSome } from "../../../libs/base/text.js";
import { balancerGroupsOf } from "../../../libs/model/machine/ingresses.js";
import { isConnected } from "../../../libs/model/machine/spare-hosts.js";
import { type IngressFacts, type IngressState, ingressMachineOf, isInService, namesOf } from "./ingress-state.js";

export const SEVERAL_HOLDERS = "SeveralHolders";
const REVISION_LENGTH = 16;

/** A machine that is to run the ingress. */
type BalancerMachine = Readonly<{
  name: string;
  address: string;
  isInService: boolean;
  wasActive: boolean;
  /** What its agent says about the ingress. It is undefined while the agent is not connected. */
  report: BalancerReport | undefined;
}>;

type BalancerFindings = Readonly<{
  balancers: readonly BalancerMachine[];
  holders: readonly string[];
  /** The working balancers that have not yet loaded the present revision. */
  behind: readonly string[];
  /** The members that no working balancer finds healthy. */
  failingMembers: readonly string[];
}>;

function findBalancers(ingress: Ingress, before: IngressStatus | undefined, facts: IngressFacts): BalancerMachine[] {
  const machines = facts.machines.filter(
    (machine) => balancerGroupsOf(ingress).includes(groupOf(machine)) && machine.status.addresses.length > 0,
  );
  return machines.map((machine) => {
    const { name, address } = ingressMachineOf(ingress, machine);
    const host = facts.hostOf(machine);
    const reports = host && isConnected(host) ? host.status.balancers : [];
    return {
      name,
      address,
      isInService: isInService(machine),
      wasActive: before?.balancers.some((earlier) => earlier.active && earlier.name === name) === true,
      report: reports.find((report) => report.name === ingress.name),
    };
  });
}

/** Whether a balancer may take the ingress's address. */
function isActive(balancer: BalancerMachine, all: readonly BalancerMachine[]): boolean {
  if (!balancer.isInService) return false;
  const { report } = balancer;
  const others = all.filter((other) => other !== balancer && other.report && other.isInService);

  const isCutOff =
    report?.healthy.length === 0 && others.some((other) => other.wasActive && other.report?.healthy.length);
  if (isCutOff) return false;
  if (balancer.wasActive) return true;

  // A new balancer waits until it and the others have each other as peers. If the others sent it nothing, or its
  // firewall dropped what they send, it would take the address as well.
  if (report === undefined) return false;
  return others.every(
    (other) => other.report?.peers.includes(balancer.address) && report.peers.includes(other.address),
  );
}

function readinessOf(ingress: Ingress, { balancers, holders, behind, failingMembers }: BalancerFindings): Verdict {
  if (holders.length > 1) {
    const message = `${listSome(holders)} all hold ${ingress.address}; let VRRP (IP protocol 112) pass between them`;
    return conditionFalse(SEVERAL_HOLDERS, message);
  }
  const troubled = balancers.find(({ report }) => report?.problem);
  if (troubled) return conditionFalse("BalancerFailed", `${troubled.name}: ${troubled.report?.problem}`);
  if (balancers.length === 0) return conditionTrue("NoBalancers");
  if (behind.length > 0) {
    return conditionFalse("Loading", `${listSome(behind)} must still load its members, and finish older connections`);
  }
  if (holders.length === 0) return conditionFalse("NoHolder", `no balancer holds ${ingress.address}`);
  if (failingMembers.length === 0) return conditionTrue("Serving");

  const path = ingress.healthCheckPath ? ` at ${ingress.healthCheckPath}` : "";
  return conditionFalse(
    "MembersFailing",
    `${listSome(failingMembers)}: no good answer on port ${ingress.targetPort}${path}`,
  );
}

export function stateOnHosts(
  ingress: Ingress,
  members: readonly IngressMachine[],
  before: IngressStatus | undefined,
  facts: IngressFacts,
): IngressState {
  const candidates = findBalancers(ingress, before, facts);
  const balancers = candidates.map((balancer) => ({ ...balancer, active: isActive(balancer, candidates) }));
  const entries = balancers.map(({ name, address, active }) => ({ name, address, active }));
  const revision = digestOf([ingress, members, entries]).slice(0, REVISION_LENGTH);

  const holders = namesOf(balancers.filter(({ report }) => report?.holdsAddress));
  const working = balancers.filter(({ active, report }) => report && (active || report.holdsAddress));
  const behind = namesOf(working.filter(({ report }) => report?.revision !== revision));
  const sendsTo = ({ address }: IngressMachine): boolean =>
    working.some(({ report }) => report?.healthy.includes(address));
  const failingMembers = namesOf(members.filter((member) => !sendsTo(member)));

  return {
    status: { address: ingress.address, balancers: entries, holders, revision },
    ready: readinessOf(ingress, { balancers, holders, behind, failingMembers }),
    sendsTo,
    dependsOn: ({ name }) => behind.length > 0 || holders.includes(name),
    idleBalancers: namesOf(balancers.filter(({ active, report }) => !active || !report?.revision || report.problem)),
  };
}
