import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { ClusterInfrastructure, InfrastructureStatus, Provider } from "../../../libs/api/index.js";
import type { AnyResource } from "../../../libs/api/kind.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE, groupOf } from "../../../libs/api/labels.js";
import { messageOf } from "../../../libs/base/errors.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { isBalancedByNodes } from "../../../libs/model/kubernetes/endpoint.js";
import { updateStatus } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import type { Providers } from "../providers/providers.js";
import type { IngressFacts } from "./ingress-state.js";
import { type ApiBalancerPlan, planApiBalancer } from "./plan-api-balancer.js";
import { planIngresses } from "./plan-ingresses.js";

/** Whether an infrastructure is ready, and the address of its cluster's API. */
type Preparation = Readonly<{ ready: Verdict; address?: string | undefined; requeue?: Requeue }>;

const RETRY: Requeue = { afterMs: 10_000 };
/** No infrastructure has this key, so reconciling it only frees addresses. */
const NO_INFRASTRUCTURE = "";

/** Waits for the Provider, and has it supply an address for the cluster's API if the cluster names none. */
async function prepare(
  providers: Providers,
  { metadata, spec }: Whole<ClusterInfrastructure>,
  provider: Whole<Provider> | undefined,
  balancer: ApiBalancerPlan | undefined,
): Promise<Preparation> {
  const notReady = (cause: string): Verdict =>
    conditionFalse("ProviderNotReady", `Provider ${spec.provider}: ${cause}`);
  // A Provider that was available, and is being prepared again after an edit, holds up only its own machines.
  const providerReady = provider && conditionOf(provider, READY);
  if (provider && !isReady(provider) && providerReady?.reason !== "Available") {
    return { ready: notReady(providerReady?.message || "not prepared yet") };
  }

  const prepared = conditionTrue("Prepared");
  if (balancer) return { ready: balancer.endpoint.address === "" ? balancer.ready : prepared };
  const { endpoint } = spec;
  if (endpoint === undefined || endpoint.address || isBalancedByNodes(endpoint)) {
    return { ready: prepared, address: endpoint?.address };
  }
  try {
    const address = provider && (await providers.driverOf(provider).supplyAddress?.(metadata.uid));
    if (address) return { ready: prepared, address };
  } catch (error) {
    return { ready: notReady(messageOf(error)), requeue: RETRY };
  }
  const message = `Provider ${spec.provider} supplies no API address; set endpoint.address, or endpoint.via: nodes`;
  return { ready: conditionFalse("InvalidConfiguration", message) };
}

/** Prepares each cluster's infrastructure once, and keeps the status of its balancers up to date. */
export function infrastructureController(term: Term, providers: Providers): Controller {
  const { cache, log } = term;
  const infrastructuresIn = cache.index(kinds.clusterInfrastructure, byProject);
  const machinesOf = cache.index(kinds.machine, byCluster);

  async function freeUnusedAddresses(): Promise<undefined> {
    const uids = (): string[] => cache.all(kinds.clusterInfrastructure).map(({ metadata }) => metadata.uid);
    for (const driver of providers.allDrivers()) await driver.keepOnlyAddresses?.(uids);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const infrastructure = cache.get(kinds.clusterInfrastructure, key);
    if (infrastructure === undefined) return freeUnusedAddresses();
    const { metadata, spec, status } = infrastructure;
    const provider = cache.get(kinds.provider, providerKeyOf(infrastructure));
    const now = new Date();

    const facts: IngressFacts = {
      machines: spec.ingresses.length > 0 || spec.endpoint ? machinesOf(key) : [],
      hostOf: (machine) => cache.get(kinds.host, keyOf(machine.metadata)),
      provider,
      now,
    };
    const { alarms, ...ingressStatus } = planIngresses(infrastructure, facts);
    const balancer = planApiBalancer(infrastructure, facts);

    const change: Partial<InfrastructureStatus> = { ...ingressStatus, apiBalancer: balancer?.status };
    const preparation = isReady(infrastructure)
      ? undefined
      : await prepare(providers, infrastructure, provider, balancer);
    if (preparation) {
      change.conditions = withConditions(status.conditions, { [READY]: preparation.ready }, now);
      change.endpoint = spec.endpoint && { ...spec.endpoint, address: preparation.address ?? "" };
      change.observedGeneration = metadata.generation;
    }
    if (balancer) change.endpoint = balancer.endpoint;

    const subject = metadata.owner ?? referenceTo(kinds.clusterInfrastructure, infrastructure);
    await term.commit({
      writes: [updateStatus(kinds.clusterInfrastructure, infrastructure, change)],
      events: alarms.map(({ reason, message }) => ({ subject, reason, message, warning: true })),
    });
    return preparation?.requeue;
  }

  function wakeIfBalanced(member: AnyResource): void {
    for (const key of byCluster(member)) {
      const { spec, status } = cache.get(kinds.clusterInfrastructure, key) ?? {};
      const isBehindApiBalancer = status?.apiBalancer !== undefined && groupOf(member) === CONTROL_PLANE;
      if (spec?.ingresses.length || isBehindApiBalancer) controller.wake(key);
    }
  }

  const controller = new Controller({ name: "infrastructure", log, reconcile });
  cache.onChange(kinds.clusterInfrastructure, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.provider, ({ metadata }) => {
    for (const infrastructure of infrastructuresIn(metadata.project)) controller.wake(keyOf(infrastructure.metadata));
  });
  cache.onChange(kinds.machine, wakeIfBalanced);
  cache.onChange(kinds.host, wakeIfBalanced);
  // This frees the addresses of clusters that were removed while no provisioner was running.
  controller.wake(NO_INFRASTRUCTURE);
  return controller;
}
