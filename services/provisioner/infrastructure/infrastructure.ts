import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { ClusterInfrastructure } from "../../../libs/api/index.js";
import { type Kind, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { messageOf } from "../../../libs/base/errors.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { checkedName } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { create, update, updateStatus } from "../../../libs/store/writes.js";
import type { Providers } from "../providers/providers.js";
import { planIngresses } from "./plan-ingresses.js";

type Judgement = Readonly<{ verdict: Verdict; address?: string | undefined; again?: Requeue }>;

const RETRY: Requeue = { afterMs: 10_000 };

export function ensureInfrastructure(
  store: Store,
  given: ClusterInfrastructure,
  actor: string,
): Promise<ClusterInfrastructure> {
  const { metadata, spec } = kinds.clusterInfrastructure.complete(given);
  return retryConflicts(async () => {
    const stored = await store.get(
      kinds.clusterInfrastructure,
      metadata.project,
      checkedName("metadata.name", metadata.name),
    );
    const write = stored
      ? update(kinds.clusterInfrastructure, stored, { spec })
      : create(kinds.clusterInfrastructure, { metadata, spec });
    if (write.op === "keep") return write.resource;
    return {
      ...write.resource,
      metadata: { ...write.resource.metadata, revision: await store.commit({ writes: [write], actor }) },
    };
  });
}

export function infrastructureController(term: Term, providers: Providers): Controller {
  const { cache, log } = term;
  const allIn = cache.index(kinds.clusterInfrastructure, byProject);
  const machinesOf = cache.index(kinds.machine, byCluster);

  async function judge({ metadata, spec }: Whole<ClusterInfrastructure>): Promise<Judgement> {
    const provider = cache.get(kinds.provider, keyOf({ ...metadata, name: spec.provider }));
    // Once it is ready, a provider that is being prepared again holds up only its own machines.
    if (provider && !isReady(provider) && conditionOf(provider, READY)?.reason !== "Available") {
      return {
        verdict: conditionFalse(
          "ProviderNotReady",
          `Provider ${spec.provider}: ${conditionOf(provider, READY)?.message || "not prepared yet"}`,
        ),
      };
    }
    let address = spec.endpoint?.address;
    try {
      if (spec.endpoint && !address && provider)
        address = await providers.driverOf(provider).supplyAddress?.(metadata.uid);
    } catch (error) {
      return {
        verdict: conditionFalse("ProviderNotReady", `Provider ${spec.provider}: ${messageOf(error)}`),
        again: RETRY,
      };
    }
    if (spec.endpoint && !address)
      return {
        verdict: conditionFalse(
          "InvalidConfiguration",
          `Provider ${spec.provider} supplies no API address; set endpoint.address`,
        ),
      };
    return { verdict: conditionTrue("Prepared"), address };
  }

  async function freeAddresses(): Promise<undefined> {
    const uids = (): string[] => cache.all(kinds.clusterInfrastructure).map(({ metadata }) => metadata.uid);
    for (const driver of providers.allDrivers()) await driver.keepOnlyAddresses?.(uids);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const infrastructure = cache.get(kinds.clusterInfrastructure, key);
    if (infrastructure === undefined) return freeAddresses();
    const { metadata, spec, status } = infrastructure;
    const now = new Date();
    const { alarms, ...next } = {
      ...status,
      ...planIngresses(infrastructure, {
        machines: spec.ingresses.length > 0 ? machinesOf(key) : [],
        hostOf: (machine) => cache.get(kinds.host, keyOf(machine.metadata)),
        provider: cache.get(kinds.provider, keyOf({ ...metadata, name: spec.provider })),
        now,
      }),
    };
    const judgement = isReady(infrastructure) ? undefined : await judge(infrastructure);
    if (judgement) {
      const { verdict, address = "" } = judgement;
      next.conditions = withConditions(status.conditions, { [READY]: verdict }, now);
      next.endpoint = spec.endpoint && { ...spec.endpoint, address };
      next.observedGeneration = metadata.generation;
    }
    const subject = metadata.owner ?? referenceTo(kinds.clusterInfrastructure, infrastructure);
    await term.commit({
      writes: [updateStatus(kinds.clusterInfrastructure, infrastructure, next)],
      events: alarms.map(({ reason, message }) => ({ subject, reason, message, warning: true })),
    });
    return judgement?.again;
  }

  const controller = new Controller({ name: "infrastructure", log, reconcile });
  cache.onChange(kinds.clusterInfrastructure, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.provider, ({ metadata }) => {
    for (const infrastructure of allIn(metadata.project)) controller.wake(keyOf(infrastructure.metadata));
  });
  for (const kind of [kinds.machine, kinds.host] as Kind[]) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part))
        if (cache.get(kinds.clusterInfrastructure, key)?.spec.ingresses.length) controller.wake(key);
    });
  }
  // No infrastructure has this key, so it frees what a cluster has left while no provisioner was running.
  controller.wake("");
  return controller;
}
