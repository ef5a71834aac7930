// The load balancer that a provider runs for a cluster's API.
import {
  conditionFalse,
  conditionOf,
  MEMBER,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import {
  type ApiBalancerStatus,
  type ApiEndpoint,
  type ClusterInfrastructure,
  ConditionStatus,
  type IngressMachine,
  type Machine,
  type ProviderSpec,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE, groupOf } from "../../../libs/api/labels.js";
import { isAddress, isDomain } from "../../../libs/base/networks.js";
import { sortedByName } from "../../../libs/base/order.js";
import { quote } from "../../../libs/base/text.js";
import { effectiveSpec, hasProviderBalancer, VIA_PROVIDER } from "../../../libs/model/kubernetes/endpoint.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { API_BALANCER } from "../graph/plan-resources.js";
import { type IngressFacts, ingressMachineOf, isLeaving, namesOf } from "./ingress-state.js";
import { findProviderBalancer } from "./provider-balancer.js";

export type ApiBalancerPlan = Readonly<{
  status: ApiBalancerStatus;
  /** Its address is empty until the provider has named one that can be used. */
  endpoint: ApiEndpoint;
  ready: Verdict;
}>;

/**
 * Returns the infrastructure with `via: provider` in its status, if it names no way to reach its API and its Provider
 * makes real load balancers. `resourceKinds` are those that the Provider offers.
 */
export function withDefaultVia(
  infrastructure: Whole<ClusterInfrastructure>,
  provider: ProviderSpec,
  resourceKinds: readonly string[],
): Whole<ClusterInfrastructure> {
  const endpoint = effectiveSpec(infrastructure)?.endpoint;
  if (endpoint === undefined || endpoint.address !== "" || endpoint.via !== "") return infrastructure;
  const { hasLoadBalancers, isSimulated } = capabilitiesOf(provider);
  if (!hasLoadBalancers || isSimulated || !resourceKinds.includes("balancer")) return infrastructure;
  return { ...infrastructure, status: { ...infrastructure.status, endpoint: { ...endpoint, via: VIA_PROVIDER } } };
}

/**
 * A machine is a member as soon as it has an address, because kubeadm calls the API through the load balancer. One that
 * is taken out of service stays a member for as long as no other could serve.
 */
function chooseMembers(controlPlane: readonly Whole<Machine>[]): Whole<Machine>[] {
  const reachable = controlPlane.filter(({ status }) => status.addresses.length > 0);
  const staying = reachable.filter((machine) => !isLeaving(machine));
  const canOthersServe = staying.some((machine) => conditionOf(machine, MEMBER)?.status === ConditionStatus.TRUE);
  return canOthersServe ? staying : reachable;
}

/** Once there is a node, the address is in its certificates and kubeconfigs, and cannot follow the load balancer. */
function chooseAddress(
  infrastructure: Whole<ClusterInfrastructure>,
  reported: string | undefined,
  hasNodes: boolean,
): Readonly<{ address: string; problem?: Verdict }> {
  const address = effectiveSpec(infrastructure)?.endpoint?.address ?? "";
  if (reported === undefined || infrastructure.spec.endpoint?.address) return { address };

  // Clouds use capitals in DNS names, and kubeadm refuses them.
  const offered = reported.toLowerCase();
  const what = `the load balancer at Provider ${infrastructure.spec.provider}`;
  if (!isAddress(offered) && !isDomain(offered)) {
    const message = `${what} is at ${quote(reported)}, which is neither an IP address nor a DNS name`;
    return { address, problem: conditionFalse("BalancerAddressWrong", message) };
  }
  if (!hasNodes || address === "" || offered === address) return { address: offered };
  const message = `${what} is now at ${offered}, but the nodes know only ${address}`;
  return { address, problem: conditionFalse("BalancerAddressWrong", message) };
}

/** Returns undefined for a cluster whose API has no such load balancer. */
export function planApiBalancer(
  stored: Whole<ClusterInfrastructure>,
  facts: IngressFacts,
): ApiBalancerPlan | undefined {
  const { provider } = facts;
  const infrastructure = provider ? withDefaultVia(stored, provider.spec, provider.status.resourceKinds) : stored;
  const { endpoint } = infrastructure.spec;
  if (endpoint === undefined || !hasProviderBalancer(infrastructure)) return undefined;

  const controlPlane = sortedByName(facts.machines.filter((machine) => groupOf(machine) === CONTROL_PLANE));
  const entryOf = (machine: Whole<Machine>): IngressMachine => ingressMachineOf(endpoint, machine);
  const chosen = chooseMembers(controlPlane);
  const members = chosen.map(entryOf);
  const balancer = findProviderBalancer(infrastructure, API_BALANCER, members, provider);

  const hasNodes = controlPlane.some((machine) => machine.status.version !== "");
  const { address, problem } = chooseAddress(infrastructure, balancer.address, hasNodes);
  const ready = problem ?? balancer.ready;
  const withdrawn = controlPlane
    .filter(isLeaving)
    .filter((machine) => chosen.includes(machine) || !balancer.hasMember(entryOf(machine)));
  return {
    endpoint: { ...endpoint, address, via: VIA_PROVIDER },
    ready,
    status: {
      conditions: withConditions(stored.status.apiBalancer?.conditions ?? [], { [READY]: ready }, facts.now),
      members,
      serving: namesOf(members.filter(balancer.hasMember)),
      withdrawn: namesOf(withdrawn.map(entryOf)),
    },
  };
}
