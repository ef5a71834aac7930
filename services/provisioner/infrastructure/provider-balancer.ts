import { conditionFalse, conditionOf, conditionTrue, SWEPT, type Verdict } from "../../../libs/api/conditions.js";
import type { ClusterInfrastructure, IngressMachine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { balancerName } from "../graph/plan-resources.js";

/** A load balancer that a provider runs, as the last sweep has left it. */
export type ProviderBalancer = Readonly<{
  /** An IP address or a DNS name. It is undefined until the load balancer has been made. */
  address: string | undefined;
  /** This is true once the load balancer has exactly the members that it should have. */
  ready: Verdict;
  hasMember(machine: IngressMachine): boolean;
}>;

/** The sweep makes a provider's load balancer, and records in the Provider's status which members it has. */
export function findProviderBalancer(
  infrastructure: Whole<ClusterInfrastructure>,
  balancer: string,
  members: readonly IngressMachine[],
  provider: Whole<Provider> | undefined,
): ProviderBalancer {
  const ensured = provider?.status.resources.find(
    ({ kind, name }) => kind === "balancer" && name === balancerName(infrastructure, balancer),
  );
  const hasMember = ({ address }: IngressMachine): boolean => ensured?.members.includes(address) === true;
  const isLoaded = ensured?.members.length === members.length && members.every(hasMember);
  const cause = (provider && conditionOf(provider, SWEPT)?.message) || "it is being brought up to date";
  const loading = conditionFalse("Loading", `the load balancer at Provider ${infrastructure.spec.provider}: ${cause}`);
  return { address: ensured?.result, ready: isLoaded ? conditionTrue("Serving") : loading, hasMember };
}
