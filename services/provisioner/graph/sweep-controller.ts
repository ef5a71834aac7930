import { conditionOf, fails, holds, isCurrent, READY, SWEPT, withConditions } from "../../../libs/api/conditions.js";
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
import { liftFinalizer, type NewEvent, update, updateStatus } from "../../../libs/store/writes.js";
import type { Installation } from "../../../libs/system/installation/installation.js";
import { providerKeyOf } from "../machines/edit.js";
import { callTimeoutOf } from "../machines/provider-calls.js";
import type { Providers } from "../providers/providers.js";
import { flatten } from "./graph.js";
import { planHarvest } from "./harvest.js";
import { hasResources, planResources, type ResourceNode } from "./plan-resources.js";
import { executorFor } from "./provider-executor.js";

/** Keeps a Provider until what was made for it is gone. */
export const RESOURCES_FINALIZER = "oakum/resources";

const SWEEP_EVERY_MS = 120_000;
/** How long a deleted Provider waits for a clean-up that fails. */
const GIVE_UP_AFTER_MS = 60_000;

type Swept = Readonly<{
  digest: string;
  ensured: EnsuredResource[];
  unknown: string[];
  harvested: string[];
  survey?: Pick<ProviderStatus, "sparedInstances" | "surveyedRestore">;
  error: string;
  nextInMs: number;
}>;
type Memory = { digest: string; dueAtMs: number; failures: number; unknownSince: ReadonlyMap<string, number> };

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
  const [subnetsOf, infrastructuresOf] = [
    cache.index(kinds.subnet, naming),
    cache.index(kinds.clusterInfrastructure, naming),
  ];
  const memories = new Map<string, Memory>();

  function rootsOf(provider: Whole<Provider>): ResourceNode[] {
    const [key, { owner }] = [keyOf(provider.metadata), providers.accountOf(provider)];
    return planResources({
      owner,
      machines: machinesOf(key),
      subnets: subnetsOf(key),
      infrastructures: infrastructuresOf(key),
    });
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
      [memory.unknownSince, swept.nextInMs] = [plan.since, Math.min(SWEEP_EVERY_MS, plan.nextInMs)];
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
      const planned = flatten(roots);
      const isWanted = (id: string): boolean =>
        planned.has(id) ||
        flatten(rootsOf(provider)).has(id) ||
        current().status.keptInstances.some(({ resources }) => resources.includes(id));
      // What an unknown instance uses is unknown too.
      await (swept.unknown.length > 0 ? executor.ensure(noting) : executor.run(noting, isWanted));
    } catch (error) {
      swept.error = messageOf(error).slice(0, 1_500);
    }
    return swept;
  }

  async function record(
    provider: Whole<Provider>,
    { ensured, unknown, harvested, error, survey }: Swept,
    isLatest: boolean,
  ): Promise<void> {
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
      ? fails("SweepFailed", error)
      : unknown.length > 0
        ? fails("UnknownInstances", told)
        : holds("Swept");
    if (metadata.deletingSince && isLatest && !error && !survey) {
      if (unknown.length > 0) events.push(event("ResourcesLeft", told));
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

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) {
      sweeps.forget(key);
      return void memories.delete(key);
    }
    const { metadata } = provider;
    const roots = rootsOf(provider);
    const deletingSince = installation.isPaused ? undefined : metadata.deletingSince;
    const giveUpInMs = (deletingSince?.getTime() ?? Number.POSITIVE_INFINITY) + GIVE_UP_AFTER_MS - Date.now();
    if (giveUpInMs <= 0) {
      const message = `its resources may be left: ${conditionOf(provider, SWEPT)?.message || "it does not answer"}`;
      const events = [
        { subject: referenceTo(kinds.provider, provider), reason: "ResourcesLeft", message, warning: true },
      ];
      return void (await term.commit({
        writes: [liftFinalizer(kinds.provider, provider, RESOURCES_FINALIZER)],
        events,
      }));
    }
    if (roots.length > 0 && !metadata.finalizers.includes(RESOURCES_FINALIZER))
      return void (await term.commit({
        writes: [update(kinds.provider, provider, { metadata: { ...metadata, finalizers: [RESOURCES_FINALIZER] } })],
      }));
    const again = (afterMs: number): Requeue => ({ afterMs: Math.min(afterMs, giveUpInMs) });
    if (!isCurrent(provider) || conditionOf(provider, READY)?.status !== ConditionStatus.TRUE)
      return again(SWEEP_EVERY_MS);

    const memory = memories.get(key) ?? { digest: "", dueAtMs: 0, failures: 0, unknownSince: new Map() };
    memories.set(key, memory);
    const digest = digestOf([
      metadata.uid,
      metadata.generation,
      Boolean(metadata.deletingSince),
      installation.isPaused,
      provider.status.surveyedRestore,
      roots.map(({ id, description }) => [id, description]),
    ]);
    const swept = sweeps.resultOf(key);
    if (swept) {
      await record(provider, swept, swept.digest === digest);
      sweeps.forget(key);
      memory.failures = swept.error ? memory.failures + 1 : 0;
      const pauseMs = swept.error ? backoffMs({ firstMs: 1_000, longestMs: 60_000 }, memory.failures) : swept.nextInMs;
      [memory.digest, memory.dueAtMs] = [swept.digest, performance.now() + pauseMs];
    }
    if (digest === memory.digest && memory.dueAtMs > performance.now())
      return again(memory.dueAtMs - performance.now() + 1);
    sweeps.advance(key, (deadline) => sweep(provider, roots, digest, memory, deadline), {
      queues: [],
      deadlineMs: callTimeoutOf(provider),
    });
    return again(SWEEP_EVERY_MS);
  }

  const controller = new Controller({ name: "sweep", log, reconcile, pace: BY_DURATION });
  cache.onChange(kinds.provider, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(
    kinds.machine,
    (machine, before) => (hasResources(machine) || (before && hasResources(before))) && wake(providerKeyOf(machine)),
  );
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
