import { conditionOf, isCurrent, READY } from "../../../libs/api/conditions.js";
import { type ClusterInfrastructure, ConditionStatus, type Provider, type Subnet } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { digestOf } from "../../../libs/base/digest.js";
import type { Backoff } from "../../../libs/base/waiting.js";
import { backoffMs } from "../../../libs/base/waiting.js";
import { Background } from "../../../libs/controller/background.js";
import type { Cache } from "../../../libs/controller/cache.js";
import { BY_DURATION, Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import type { Installation } from "../../../libs/server/installation/installation.js";
import { relyOn, update } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import { RESOURCES_FINALIZER } from "../graph/graph.js";
import { hasResources, type ResourceNode } from "../graph/plan-resources.js";
import { callTimeoutOf } from "../providers/call-timeout.js";
import type { Providers } from "../providers/providers.js";
import { ProviderNeeds } from "./provider-needs.js";
import type { SweepResult } from "./sweep.js";
import { SWEEP_EVERY_MS, Sweeper } from "./sweep.js";
import { abandonCleanUp, finishCleanUp, recordSweep } from "./sweep-status.js";
import { forgetVolumes, recordFoundVolumes } from "./swept-volumes.js";

/** A deleted Provider goes without its clean-up only once that has failed this often, and for this long. */
const GIVE_UP_AFTER_FAILURES = 3;
const GIVE_UP_AFTER_MS = 60_000;
const RETRY_BACKOFF: Backoff = { firstMs: 1_000, maxMs: 60_000 };

/** What this process remembers of one Provider's sweeps. After a restart it begins anew. */
type SweepMemory = {
  /** The digest of the state with which the last sweep began. */
  digest: string;
  dueAtMs: number;
  /** How many sweeps in a row have failed. */
  failures: number;
  unknownSince: ReadonlyMap<string, number>;
  /** When each failed clean-up of the deleted Provider ended. */
  failedCleanUpsAtMs: number[];
};

/** Whether to give up, now that one more clean-up has failed than the memory holds. */
function hasFailedEnough({ failedCleanUpsAtMs: earlier }: SweepMemory, nowMs: number): boolean {
  const failingForMs = nowMs - (earlier[0] ?? nowMs);
  return earlier.length + 1 >= GIVE_UP_AFTER_FAILURES && failingForMs >= GIVE_UP_AFTER_MS;
}

/** The back-off is cut short for a clean-up, so that its last attempt is made as soon as its time is up. */
function pauseAfterFailure({ failures, failedCleanUpsAtMs: [firstFailureMs] }: SweepMemory): number {
  const pauseMs = backoffMs(RETRY_BACKOFF, failures);
  if (firstFailureMs === undefined) return pauseMs;
  return Math.min(pauseMs, Math.max(0, firstFailureMs + GIVE_UP_AFTER_MS - performance.now()));
}

function isAvailable(provider: Whole<Provider>): boolean {
  return isCurrent(provider) && conditionOf(provider, READY)?.status === ConditionStatus.TRUE;
}

/** Compares what each provider has with what it should have: its resources, and instances that no machine claims. */
export function sweepController(term: Term, providers: Providers, installation: Installation): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  // Each task is given its Provider's own deadline.
  const sweeps = new Background<SweepResult>({ name: "sweep provider", width: 1, deadlineMs: 0, signal, wake });
  const needs = new ProviderNeeds(cache, providers);
  const sweeper = new Sweeper(providers, needs, installation);
  const memories = new Map<string, SweepMemory>();

  function memoryOf(key: string): SweepMemory {
    const memory = memories.get(key) ?? {
      digest: "",
      dueAtMs: 0,
      failures: 0,
      unknownSince: new Map(),
      failedCleanUpsAtMs: [],
    };
    memories.set(key, memory);
    return memory;
  }

  function isCleaningUp({ metadata }: Whole<Provider>): boolean {
    return metadata.deletingSince !== undefined && !installation.isPaused;
  }

  /** Returns a digest of all that a sweep depends on. When it changes, the next sweep does not wait for its time. */
  function digestOfInputs(provider: Whole<Provider>, planned: readonly ResourceNode[]): string {
    const { metadata, status } = provider;
    const diskIdsToDelete = needs.volumesToDelete(provider).map(({ spec }) => spec.id);
    return digestOf([
      metadata.uid,
      metadata.generation,
      Boolean(metadata.deletingSince),
      installation.isPaused,
      status.surveyedRestore,
      planned.map(({ id, description }) => [id, description]),
      diskIdsToDelete.sort(),
    ]);
  }

  /**
   * Removes the Volumes whose disks are gone, and records the disks that have no Volume. A deleted Provider gets no new
   * records, and this then resolves to the ids of those disks.
   */
  async function storeVolumes(provider: Whole<Provider>, swept: SweepResult["volumes"]): Promise<string[]> {
    if (swept === undefined) return [];
    const key = keyOf(provider.metadata);
    const gone = swept.toDelete.filter(({ spec }) => !swept.listed.includes(spec.id));
    const goneUids = new Set(gone.map(({ metadata }) => metadata.uid));
    const records = needs.volumes.at(key).filter(({ metadata }) => goneUids.has(metadata.uid));
    await term.commit(forgetVolumes(records, "its disk is deleted"));

    const needed = needs.neededIds(provider);
    const unrecorded = swept.listed.filter((id) => !needs.volumes.isKnown(key, id) && !needed.has(id));
    if (provider.metadata.deletingSince || unrecorded.length === 0) return unrecorded;
    const { writes, events } = recordFoundVolumes(provider, unrecorded);
    await term.commit({ writes: [relyOn(kinds.provider, provider), ...writes], events });
    return [];
  }

  /** Stores the result of a sweep, and sets the time of the next. `digest` is that of the present state. */
  async function collect(provider: Whole<Provider>, result: SweepResult, digest: string): Promise<Requeue> {
    const key = keyOf(provider.metadata);
    const memory = memoryOf(key);
    const isUpToDate = result.digest === digest;
    const hasFailed = result.error !== "";
    const isFailedCleanUp = isCleaningUp(provider) && hasFailed && isUpToDate;
    if (isFailedCleanUp && hasFailedEnough(memory, performance.now())) {
      await term.commit(abandonCleanUp(provider, result.error));
      return undefined;
    }

    const disksLeft = await storeVolumes(provider, result.volumes);
    const isCleanedUp = provider.metadata.deletingSince !== undefined && isUpToDate && !hasFailed && !result.survey;
    await term.commit(
      isCleanedUp ? finishCleanUp(provider, result, disksLeft) : recordSweep(provider, result, new Date()),
    );
    sweeps.forget(key);

    if (isFailedCleanUp) memory.failedCleanUpsAtMs.push(performance.now());
    memory.failures = hasFailed ? memory.failures + 1 : 0;
    memory.digest = result.digest;
    memory.dueAtMs = performance.now() + (hasFailed ? pauseAfterFailure(memory) : result.nextInMs);
    // The commits may have changed the Provider or its Volumes, so the next step starts from a fresh look.
    return { afterMs: 0 };
  }

  async function forgetProvider(key: string): Promise<undefined> {
    sweeps.forget(key);
    memories.delete(key);
    const stranded = needs.volumes.at(key).filter(({ metadata }) => metadata.deletingSince);
    await term.commit(forgetVolumes(stranded, "its Provider is gone, and its disk may be left"));
  }

  async function addFinalizer(provider: Whole<Provider>): Promise<undefined> {
    const metadata = { ...provider.metadata, finalizers: [RESOURCES_FINALIZER] };
    await term.commit({ writes: [update(kinds.provider, provider, { metadata })] });
  }

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) return forgetProvider(key);
    const planned = needs.plannedResources(provider);
    // A Provider that has never been available has made nothing, and can be deleted at once.
    const mayHaveMade = planned.length > 0 || (providers.needsCleanUp(provider) && isAvailable(provider));
    if (mayHaveMade && !provider.metadata.finalizers.includes(RESOURCES_FINALIZER)) return addFinalizer(provider);
    // A deleted Provider is swept whatever its status says, because only attempts that fail can end its clean-up.
    if (!isCleaningUp(provider) && !isAvailable(provider)) return { afterMs: SWEEP_EVERY_MS };

    const digest = digestOfInputs(provider, planned);
    const result = sweeps.resultOf(key);
    if (result) return collect(provider, result, digest);

    const memory = memoryOf(key);
    const dueInMs = memory.dueAtMs - performance.now();
    if (digest === memory.digest && dueInMs > 0) return { afterMs: dueInMs + 1 };
    sweeps.advance(key, (deadline) => sweeper.sweep({ provider, planned, digest, memory, signal: deadline }), {
      queues: [],
      deadlineMs: callTimeoutOf(provider),
    });
    return { afterMs: SWEEP_EVERY_MS };
  }

  const controller = new Controller({ name: "sweep", log, reconcile, pace: BY_DURATION });
  wakeOnChanges(cache, wake);

  function wakeAll(): void {
    for (const { metadata } of cache.all(kinds.provider)) wake(keyOf(metadata));
  }

  return async () => {
    await Promise.all([controller.run(signal), installation.whenResumed(signal, wakeAll)]);
    await sweeps.drained();
  };
}

/** Wakes a Provider's key whenever something changes that its resources follow from. */
function wakeOnChanges(cache: Cache, wake: (providerKey: string) => void): void {
  function wakeOldAndNew<T extends Whole<Subnet> | Whole<ClusterInfrastructure>>(
    resource: T,
    before: T | undefined,
  ): void {
    wake(providerKeyOf(resource));
    if (before) wake(providerKeyOf(before));
  }

  cache.onChange(kinds.provider, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.machine, (machine, before) => {
    if (hasResources(machine) || (before && hasResources(before))) wake(providerKeyOf(machine));
  });
  cache.onChange(kinds.volume, (volume) => {
    if (volume.metadata.deletingSince) wake(providerKeyOf(volume));
  });
  cache.onChange(kinds.subnet, wakeOldAndNew);
  cache.onChange(kinds.clusterInfrastructure, wakeOldAndNew);
}
