import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  isCurrent,
  READY,
  SWEPT,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { ProviderStatus } from "../../../libs/api/index.js";
import { ConditionStatus, type EnsuredResource, type Provider } from "../../../libs/api/index.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { compareText } from "../../../libs/base/order.js";
import { count, listSome } from "../../../libs/base/text.js";
import { backoffMs } from "../../../libs/base/waiting.js";
import { Background } from "../../../libs/controller/background.js";
import { BY_DURATION, Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import type { Installation } from "../../../libs/server/installation/installation.js";
import { liftFinalizer, type NewEvent, relyOn, update, updateStatus } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import { flatten, RESOURCES_FINALIZER } from "../graph/graph.js";
import { planHarvest } from "../graph/harvest.js";
import { hasResources, planResources, type ResourceNode } from "../graph/plan-resources.js";
import { executorFor } from "../graph/provider-executor.js";
import { callTimeoutOf } from "../machines/provider-calls.js";
import type { Providers } from "../providers/providers.js";
import { VolumeIndex } from "../volumes/volume-index.js";
import { forgetVolumes, recordFoundVolumes } from "./swept-volumes.js";

const SWEEP_EVERY_MS = 120_000;
/** A deleted Provider goes without its clean-up only once that has failed this often, and for this long. */
const GIVE_UP_AFTER_FAILURES = 3;
const GIVE_UP_AFTER_MS = 60_000;

type Swept = Readonly<{
  digest: string;
  ensured: EnsuredResource[];
  unknown: string[];
  harvested: string[];
  /** The volumes that the provider has afterwards, and the Volumes that were to be deleted. Unset if none could be. */
  volumes?: Readonly<{ listed: readonly string[]; doomed: readonly VolumeRecord[] }>;
  survey?: Pick<ProviderStatus, "sparedInstances" | "surveyedRestore">;
  error: string;
  nextInMs: number;
}>;
type Memory = {
  digest: string;
  dueAtMs: number;
  failures: number;
  unknownSince: ReadonlyMap<string, number>;
  /** When each failed clean-up of the deleted Provider ended. After a restart they are counted anew. */
  failedCleanUpsAtMs: number[];
};

/** Asked when one more clean-up has just failed. */
function hasFailedEnough({ failedCleanUpsAtMs: earlier }: Memory, nowMs: number): boolean {
  return earlier.length + 1 >= GIVE_UP_AFTER_FAILURES && nowMs - (earlier[0] ?? nowMs) >= GIVE_UP_AFTER_MS;
}

/** The last attempt is made as soon as the time is up. */
function pauseAfterFailure({ failures, failedCleanUpsAtMs: [firstMs] }: Memory): number {
  const pauseMs = backoffMs({ firstMs: 1_000, maxMs: 60_000 }, failures);
  return firstMs === undefined
    ? pauseMs
    : Math.min(pauseMs, Math.max(0, firstMs + GIVE_UP_AFTER_MS - performance.now()));
}

/** Compares what each provider has with what it should have: its resources, and instances that no machine claims. */
export function sweepController(term: Term, providers: Providers, installation: Installation): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const sweeps = new Background<Swept>({ name: "sweep provider", width: 1, deadlineMs: 0, signal, wake });
  const naming = ({
    metadata,
    spec,
  }: Readonly<{ metadata: { project: string }; spec: { provider: string } }>): string[] => [
    keyOf({ ...metadata, name: spec.provider }),
  ];
  const machinesOf = cache.index(kinds.machine, (machine) => (hasResources(machine) ? naming(machine) : []));
  const withUid = cache.index(kinds.machine, ({ metadata }) => [metadata.uid]);
  const subnetsOf = cache.index(kinds.subnet, naming);
  const infrastructuresOf = cache.index(kinds.clusterInfrastructure, naming);
  const volumes = new VolumeIndex(cache);
  const memories = new Map<string, Memory>();

  function rootsOf(provider: Whole<Provider>): ResourceNode[] {
    const key = keyOf(provider.metadata);
    const owner = providers.ownerOf(provider);
    return planResources({
      owner,
      machines: machinesOf(key),
      subnets: subnetsOf(key),
      infrastructures: infrastructuresOf(key),
    });
  }

  /** The ids that something at the provider needs. A machine can also name a kept volume as an existing one. */
  function neededAt(provider: Whole<Provider>): Set<string> {
    const key = keyOf(provider.metadata);
    const { keptInstances } = (cache.get(kinds.provider, key) ?? provider).status;
    return new Set([
      ...flatten(rootsOf(provider)).keys(),
      ...keptInstances.flatMap(({ resources }) => resources),
      ...machinesOf(key).flatMap(({ spec }) => Object.values(spec.volumes).map(({ existing }) => existing)),
    ]);
  }

  function doomedAt(provider: Whole<Provider>): VolumeRecord[] {
    const deleted = volumes.at(keyOf(provider.metadata)).filter(({ metadata }) => metadata.deletingSince);
    const needed = deleted.length > 0 ? neededAt(provider) : new Set<string>();
    return deleted.filter(({ spec }) => !needed.has(spec.id));
  }

  /** Forgets the Volumes whose disks have gone, and records the disks that have no Volume. Returns those that get none. */
  async function recordVolumes(provider: Whole<Provider>, swept: Swept["volumes"]): Promise<string[]> {
    if (swept === undefined) return [];
    const key = keyOf(provider.metadata);
    const deleted = new Set(
      swept.doomed.flatMap(({ metadata, spec }) => (swept.listed.includes(spec.id) ? [] : metadata.uid)),
    );
    await term.commit(
      forgetVolumes(
        volumes.at(key).filter(({ metadata }) => deleted.has(metadata.uid)),
        "its disk is deleted",
      ),
    );
    const needed = neededAt(provider);
    const found = swept.listed.filter((id) => !volumes.isKnown(key, id) && !needed.has(id));
    if (provider.metadata.deletingSince || found.length === 0) return found;
    const { writes, events } = recordFoundVolumes(provider, found);
    await term.commit({ writes: [relyOn(kinds.provider, provider), ...writes], events });
    return [];
  }

  async function sweep(
    provider: Whole<Provider>,
    roots: readonly ResourceNode[],
    digest: string,
    memory: Memory,
    deadline: AbortSignal,
  ): Promise<Swept> {
    const swept: { -readonly [K in keyof Swept]: Swept[K] } = {
      digest,
      ensured: [],
      unknown: [...provider.status.unknownInstances],
      harvested: [],
      error: "",
      nextInMs: SWEEP_EVERY_MS,
    };
    const current = (): Whole<Provider> => cache.get(kinds.provider, keyOf(provider.metadata)) ?? provider;
    try {
      const backend = await providers.open(provider);
      const listed = await backend.list(deadline);
      const plan = planHarvest(
        current(),
        listed,
        (uid) => withUid(uid).length > 0,
        memory.unknownSince,
        performance.now(),
      );
      const {
        isPaused,
        record: {
          status: { restore },
        },
      } = installation;
      // What a restored store does not know was most likely made after the backup, and is in use.
      if (restore && (isPaused || Number(provider.status.surveyedRestore) !== Number(restore.restoredAt))) {
        swept.survey = {
          surveyedRestore: restore.restoredAt,
          sparedInstances: plan.unknown.map((each) => each.machineUid).sort(),
        };
        return { ...swept, ensured: provider.status.resources, unknown: plan.unknown.map(({ id }) => id).sort() };
      }
      memory.unknownSince = plan.since;
      swept.nextInMs = Math.min(SWEEP_EVERY_MS, plan.nextInMs);
      for (const { id, machineUid } of plan.doomed)
        await backend.stop(machineUid, deadline).then(() => swept.harvested.push(id));
      swept.unknown = plan.unknown
        .map(({ id }) => id)
        .filter((id) => !swept.harvested.includes(id))
        .sort();
      if (!provider.metadata.finalizers.includes(RESOURCES_FINALIZER)) return swept;

      // Only a start makes a volume. One that is lost later must not come back empty.
      const shared = [...flatten(roots).values()].flatMap(([node]) => (node && node.kind !== "volume" ? node : []));
      const noting = shared.map((node) => {
        const { kind, id, name, balancer } = node.description;
        return {
          ...node,
          onEnsured: (result: string) =>
            void swept.ensured.push({ kind, id, name, result, members: balancer?.members ?? [] }),
        };
      });
      const executor = executorFor(backend, provider.status.resourceKinds, deadline);
      // What an unknown instance uses is unknown too.
      if (swept.unknown.length > 0) {
        await executor.ensure(noting);
        return swept;
      }
      const planned = flatten(roots);
      const doomed = doomedAt(provider).filter(({ spec }) => !planned.has(spec.id));
      const doomedIds = new Set(doomed.map(({ spec }) => spec.id));
      // A volume goes only when its Volume is deleted, and never merely because nothing uses it.
      const isWanted = (id: string, kind: string): boolean =>
        (kind === "volume" && !doomedIds.has(id)) || planned.has(id) || neededAt(provider).has(id);
      await executor.run(noting, isWanted);
      const hasVolumes = provider.status.resourceKinds.includes("volume");
      swept.volumes = { doomed, listed: (hasVolumes && (await backend.resources?.list("volume", deadline))) || [] };
    } catch (error) {
      swept.error = messageOf(error).slice(0, 1_500);
    }
    return swept;
  }

  async function record(
    provider: Whole<Provider>,
    { ensured, unknown, harvested, volumes: sweptVolumes, error, survey }: Swept,
    isLatest: boolean,
  ): Promise<void> {
    const volumesLeft = await recordVolumes(provider, sweptVolumes);
    const { metadata, status } = provider;
    const event = (reason: string, message: string): NewEvent => ({
      subject: referenceTo(kinds.provider, provider),
      reason,
      message,
      warning: true,
    });
    const found = unknown.slice(0, 100).filter((id) => !status.unknownInstances.includes(id));
    const events = [
      ...harvested.map((id) => event("Harvested", `the unknown instance ${id} is destroyed`)),
      ...found.map((id) => event("UnknownInstance", `the instance ${id} has this Provider's tag, and no machine`)),
    ];
    const told = `${count(unknown.length, "unknown instance")}: ${listSome(unknown)}; no resource is deleted meanwhile`;
    const verdict = error
      ? conditionFalse("SweepFailed", error)
      : unknown.length > 0
        ? conditionFalse("UnknownInstances", told)
        : conditionTrue("Swept");
    if (metadata.deletingSince && isLatest && !error && !survey) {
      if (unknown.length > 0) events.push(event("ResourcesLeft", told));
      if (volumesLeft.length > 0) events.push(event("ResourcesLeft", `it keeps the volumes ${listSome(volumesLeft)}`));
      return term.commit({ writes: [liftFinalizer(kinds.provider, provider, RESOURCES_FINALIZER)], events });
    }
    const earlier = error ? status.resources.filter(({ id }) => !ensured.some((other) => other.id === id)) : [];
    const resources = [...ensured, ...earlier].sort((a, b) => compareText(a.id, b.id));
    // A provider that has never had anything to tell is spared the write.
    const hasNews =
      verdict.status !== ConditionStatus.TRUE || metadata.finalizers.length > 0 || conditionOf(provider, SWEPT);
    const conditions = withConditions(status.conditions, hasNews ? { [SWEPT]: verdict } : {}, new Date());
    await term.commit({
      writes: [
        updateStatus(kinds.provider, provider, {
          ...survey,
          conditions,
          resources,
          unknownInstances: unknown.slice(0, 100),
        }),
      ],
      events,
    });
  }

  async function giveUp(provider: Whole<Provider>, error: string): Promise<undefined> {
    const subject = referenceTo(kinds.provider, provider);
    await term.commit({
      writes: [liftFinalizer(kinds.provider, provider, RESOURCES_FINALIZER)],
      events: [{ subject, reason: "ResourcesLeft", message: `its resources may be left: ${error}`, warning: true }],
    });
    return undefined;
  }

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) {
      sweeps.forget(key);
      memories.delete(key);
      const stranded = volumes.at(key).filter(({ metadata }) => metadata.deletingSince);
      await term.commit(forgetVolumes(stranded, "its Provider is gone, and its disk may be left"));
      return undefined;
    }
    const { metadata } = provider;
    const roots = rootsOf(provider);
    if (roots.length > 0 && !metadata.finalizers.includes(RESOURCES_FINALIZER))
      return void (await term.commit({
        writes: [update(kinds.provider, provider, { metadata: { ...metadata, finalizers: [RESOURCES_FINALIZER] } })],
      }));
    // A deleted Provider is asked whatever its status says, as only attempts that fail can end its clean-up.
    const isCleaningUp = metadata.deletingSince !== undefined && !installation.isPaused;
    if (!isCleaningUp && (!isCurrent(provider) || conditionOf(provider, READY)?.status !== ConditionStatus.TRUE))
      return { afterMs: SWEEP_EVERY_MS };

    const memory: Memory = memories.get(key) ?? {
      digest: "",
      dueAtMs: 0,
      failures: 0,
      unknownSince: new Map(),
      failedCleanUpsAtMs: [],
    };
    memories.set(key, memory);
    const digest = digestOf([
      metadata.uid,
      metadata.generation,
      Boolean(metadata.deletingSince),
      installation.isPaused,
      provider.status.surveyedRestore,
      roots.map(({ id, description }) => [id, description]),
      doomedAt(provider)
        .map(({ spec }) => spec.id)
        .sort(),
    ]);
    const swept = sweeps.resultOf(key);
    if (swept) {
      const isFailedCleanUp = isCleaningUp && swept.error !== "" && swept.digest === digest;
      if (isFailedCleanUp && hasFailedEnough(memory, performance.now())) return giveUp(provider, swept.error);
      await record(provider, swept, swept.digest === digest);
      sweeps.forget(key);
      if (isFailedCleanUp) memory.failedCleanUpsAtMs.push(performance.now());
      memory.failures = swept.error ? memory.failures + 1 : 0;
      memory.digest = swept.digest;
      memory.dueAtMs = performance.now() + (swept.error ? pauseAfterFailure(memory) : swept.nextInMs);
      // Recording may have changed the Provider or its Volumes, so the next step starts from a fresh look.
      return { afterMs: 0 };
    }
    if (digest === memory.digest && memory.dueAtMs > performance.now())
      return { afterMs: memory.dueAtMs - performance.now() + 1 };
    sweeps.advance(key, (deadline) => sweep(provider, roots, digest, memory, deadline), {
      queues: [],
      deadlineMs: callTimeoutOf(provider),
    });
    return { afterMs: SWEEP_EVERY_MS };
  }

  const controller = new Controller({ name: "sweep", log, reconcile, pace: BY_DURATION });
  cache.onChange(kinds.provider, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(
    kinds.machine,
    (machine, before) => (hasResources(machine) || (before && hasResources(before))) && wake(providerKeyOf(machine)),
  );
  cache.onChange(kinds.volume, (volume) => volume.metadata.deletingSince && naming(volume).forEach(wake));
  cache.onChange(kinds.subnet, (subnet, before) => [subnet, before ?? subnet].flatMap(naming).forEach(wake));
  cache.onChange(kinds.clusterInfrastructure, (infrastructure, before) =>
    [infrastructure, before ?? infrastructure].flatMap(naming).forEach(wake),
  );
  const wakeAll = (): void => {
    for (const { metadata } of cache.all(kinds.provider)) wake(keyOf(metadata));
  };
  return () =>
    Promise.all([controller.run(signal), installation.whenResumed(signal, wakeAll)]).then(() => sweeps.drained());
}
