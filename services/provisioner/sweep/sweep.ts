// One sweep of one provider. It harvests unknown instances, repairs the planned resources, and deletes the others.

import type { EnsuredResource, Instance, Provider, ProviderStatus } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { Backend } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import type { Installation } from "../../../libs/server/installation/installation.js";
import { distinctNodes, flatten, RESOURCES_FINALIZER } from "../graph/graph.js";
import type { ResourceNode } from "../graph/plan-resources.js";
import { executorFor } from "../graph/provider-executor.js";
import type { Providers } from "../providers/providers.js";
import { planHarvest } from "./plan-harvest.js";
import type { ProviderNeeds } from "./provider-needs.js";

export const SWEEP_EVERY_MS = 120_000;
const MAX_ERROR_LENGTH = 1_500;

/** What a sweep has found and done. It is filled in as the sweep goes, so one that fails still reports its progress. */
export type SweepResult = {
  /** The digest of the state with which the sweep began. */
  digest: string;
  ensured: EnsuredResource[];
  /** The ids of the unknown instances that are left. */
  unknown: string[];
  /** The ids of the unknown instances that were destroyed. */
  harvested: string[];
  /**
   * The disks that the provider has afterwards, and the Volumes that were to be deleted. Unset if it deleted nothing.
   */
  volumes?: Readonly<{ listed: readonly string[]; toDelete: readonly VolumeRecord[] }>;
  /** Set if the sweep only took stock, as it does after a restore. */
  survey?: Pick<ProviderStatus, "sparedInstances" | "surveyedRestore">;
  /** This is empty if the sweep succeeded. */
  error: string;
  nextInMs: number;
};

export type SweepRequest = Readonly<{
  provider: Whole<Provider>;
  planned: readonly ResourceNode[];
  digest: string;
  /** When each unknown instance was first found. The sweep updates this for the next one. */
  memory: { unknownSince: ReadonlyMap<string, number> };
  signal: AbortSignal;
}>;

function sortedIds(instances: readonly Instance[]): string[] {
  return instances.map(({ id }) => id).sort();
}

/** Returns the resources that a sweep makes or repairs. Each adds itself to `ensured` once that is done. */
function repairableNodes(planned: readonly ResourceNode[], ensured: EnsuredResource[]): ResourceNode[] {
  // Only a start makes a volume. One that is lost later must not come back empty.
  const nodes = distinctNodes(planned).filter(({ kind }) => kind !== "volume");
  return nodes.map((node) => {
    const { kind, id, name, balancer } = node.description;
    function onEnsured(result: string): void {
      ensured.push({ kind, id, name, result, members: balancer?.members ?? [] });
    }
    return { ...node, onEnsured };
  });
}

export class Sweeper {
  readonly #providers: Providers;
  readonly #needs: ProviderNeeds;
  readonly #installation: Installation;

  constructor(providers: Providers, needs: ProviderNeeds, installation: Installation) {
    this.#providers = providers;
    this.#needs = needs;
    this.#installation = installation;
  }

  /** Never rejects. A failure is part of the result. */
  async sweep(request: SweepRequest): Promise<SweepResult> {
    const { provider, digest } = request;
    const unknown = [...provider.status.unknownInstances];
    const result: SweepResult = { digest, ensured: [], unknown, harvested: [], error: "", nextInMs: SWEEP_EVERY_MS };
    try {
      const backend = await this.#providers.open(provider);
      await this.#sweepInstances(request, backend, result);
      const hasHadResources = provider.metadata.finalizers.includes(RESOURCES_FINALIZER);
      if (hasHadResources && !result.survey) {
        await this.#sweepResources(request, backend, result);
        const isLastSweep = provider.metadata.deletingSince !== undefined && result.unknown.length === 0;
        if (isLastSweep) await this.#providers.cleanUp(provider, request.signal);
      }
    } catch (error) {
      result.error = messageOf(error).slice(0, MAX_ERROR_LENGTH);
    }
    return result;
  }

  async #sweepInstances(
    { provider, memory, signal }: SweepRequest,
    backend: Backend,
    result: SweepResult,
  ): Promise<void> {
    const listed = await backend.list(signal);
    const hasMachine = (uid: string): boolean => this.#needs.hasMachine(uid);
    const plan = planHarvest(this.#needs.latest(provider), listed, hasMachine, memory.unknownSince, performance.now());

    // An instance that a restored store does not know was most likely made after the backup, and is in use.
    const { restore } = this.#installation.record.status;
    const isSurveyed = Number(provider.status.surveyedRestore) === Number(restore?.restoredAt);
    if (restore && (this.#installation.isPaused || !isSurveyed)) {
      const sparedInstances = plan.unknown.map(({ machineUid }) => machineUid).sort();
      result.survey = { surveyedRestore: restore.restoredAt, sparedInstances };
      result.ensured = provider.status.resources;
      result.unknown = sortedIds(plan.unknown);
      return;
    }

    memory.unknownSince = plan.unknownSince;
    result.nextInMs = Math.min(SWEEP_EVERY_MS, plan.nextInMs);
    for (const { id, machineUid } of plan.toDestroy) {
      await backend.stop(machineUid, signal);
      result.harvested.push(id);
    }
    result.unknown = sortedIds(plan.unknown).filter((id) => !result.harvested.includes(id));
  }

  async #sweepResources(
    { provider, planned, signal }: SweepRequest,
    backend: Backend,
    result: SweepResult,
  ): Promise<void> {
    const { resourceKinds } = provider.status;
    const executor = executorFor(backend, resourceKinds, signal);
    const repairable = repairableNodes(planned, result.ensured);
    // Nothing is deleted while there is an unknown instance, because nobody knows which resources it uses.
    if (result.unknown.length > 0) return executor.ensure(repairable);

    const plannedIds = flatten(planned);
    const toDelete = this.#needs.volumesToDelete(provider).filter(({ spec }) => !plannedIds.has(spec.id));
    const diskIdsToDelete = new Set(toDelete.map(({ spec }) => spec.id));
    await executor.run(repairable, (id, kind) => {
      // A disk goes only when its Volume is deleted, and never merely because nothing uses it.
      if (kind === "volume" && !diskIdsToDelete.has(id)) return true;
      return plannedIds.has(id) || this.#needs.neededIds(provider).has(id);
    });

    const listed = resourceKinds.includes("volume") ? await backend.resources?.list("volume", signal) : undefined;
    result.volumes = { toDelete, listed: listed ?? [] };
  }
}
