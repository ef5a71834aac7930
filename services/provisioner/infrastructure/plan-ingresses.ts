import { READY, type Verdict, withConditions } from "../../../libs/api/conditions.js";
import type {
  ClusterInfrastructure,
  InfrastructureStatus,
  Ingress,
  IngressMachine,
  IngressStatus,
  Machine,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { sortedByName } from "../../../libs/base/order.js";
import { hasPartIn, VIA_PROVIDER } from "../../../libs/model/machine/ingresses.js";
import { SEVERAL_HOLDERS, stateOnHosts } from "./host-balancers.js";
import type { IngressFacts, IngressState } from "./ingress-state.js";
import { ingressMachineOf, isInService, isLeaving, namesOf } from "./ingress-state.js";
import { findProviderBalancer } from "./provider-balancer.js";

export type IngressPlan = Pick<InfrastructureStatus, "ingresses" | "serving" | "withdrawn"> &
  Readonly<{
    /** Problems that have just begun, and deserve an event. */
    alarms: Verdict[];
  }>;

type PlannedIngress = Readonly<{
  ingress: Ingress;
  before: IngressStatus | undefined;
  members: IngressMachine[];
  state: IngressState;
}>;

function stateAtProvider(
  infrastructure: Whole<ClusterInfrastructure>,
  ingress: Ingress,
  members: readonly IngressMachine[],
  { provider }: IngressFacts,
): IngressState {
  const { address, ready, hasMember } = findProviderBalancer(infrastructure, ingress.name, members, provider);
  return {
    status: { address: address ?? ingress.address, balancers: [], holders: [], revision: "" },
    ready,
    sendsTo: hasMember,
    dependsOn: hasMember,
    idleBalancers: [],
  };
}

function planIngress(
  infrastructure: Whole<ClusterInfrastructure>,
  ingress: Ingress,
  facts: IngressFacts,
): PlannedIngress {
  const before = infrastructure.status.ingresses.find(({ name }) => name === ingress.name);
  const members = facts.machines
    .filter((machine) => ingress.groups.includes(groupOf(machine)) && isInService(machine))
    .map((machine) => ingressMachineOf(ingress, machine));
  const state =
    ingress.via === VIA_PROVIDER
      ? stateAtProvider(infrastructure, ingress, members, facts)
      : stateOnHosts(ingress, members, before, facts);
  return { ingress, before, members, state };
}

function statusOf({ ingress, before, members, state }: PlannedIngress, now: Date): IngressStatus {
  const conditions = withConditions(before?.conditions ?? [], { [READY]: state.ready }, now);
  return { ...state.status, name: ingress.name, members, conditions };
}

/** Returns the names of the machines that have a part in the ingress, and are not yet playing it. */
function notServing({ members, state }: PlannedIngress): string[] {
  return [...state.idleBalancers, ...namesOf(members.filter((member) => !state.sendsTo(member)))];
}

function dependsOn({ ingress, state }: PlannedIngress, machine: Whole<Machine>): boolean {
  return hasPartIn([ingress], groupOf(machine)) && state.dependsOn(ingressMachineOf(ingress, machine));
}

function hasNewlySplit({ before, state }: PlannedIngress): boolean {
  return state.ready.reason === SEVERAL_HOLDERS && before?.conditions[0]?.reason !== SEVERAL_HOLDERS;
}

/**
 * Decides, for each ingress, which machines it sends connections to and which ones run it. It also says which machines
 * are serving, and which of those that are leaving no ingress depends on any more.
 */
export function planIngresses(infrastructure: Whole<ClusterInfrastructure>, facts: IngressFacts): IngressPlan {
  const { ingresses } = infrastructure.spec;
  const machines = sortedByName(facts.machines.filter((machine) => hasPartIn(ingresses, groupOf(machine))));
  const planned = ingresses.map((ingress) => planIngress(infrastructure, ingress, { ...facts, machines }));

  const idle = new Set(planned.flatMap(notServing));
  const serving = machines.filter((machine) => isInService(machine) && !idle.has(machine.metadata.name));
  const withdrawn = machines.filter(
    (machine) => isLeaving(machine) && !planned.some((each) => dependsOn(each, machine)),
  );
  return {
    ingresses: planned.map((each) => statusOf(each, facts.now)),
    serving: serving.map(({ metadata }) => metadata.name),
    withdrawn: withdrawn.map(({ metadata }) => metadata.name),
    alarms: planned.filter(hasNewlySplit).map(({ state }) => state.ready),
  };
}
