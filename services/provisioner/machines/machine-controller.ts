import {
  conditionOf,
  fails,
  holds,
  isReady,
  MEMBER,
  machineReadiness,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import { type Failure, Life, type Machine, type MachineStatus, type Provider } from "../../../libs/api/index.js";
import {
  joinTokenKind,
  keyOf,
  kinds,
  MEMBER_FINALIZER,
  referenceTo,
  specChanged,
  type Whole,
} from "../../../libs/api/kinds.js";
import type { Registry } from "../../../libs/base/registry.js";
import { Background, type Progress } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { liftFinalizer, type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import type { Installation } from "../../../libs/system/installation.js";
import { zonesFor } from "../placement/place.js";
import { type Instance, type ProviderDriver, ProviderError } from "../providers/driver.js";
import { joinTokenFor, keepTokenValid, TOKEN_LIFETIME_MS } from "./join-tokens.js";
import { INSTANCE_FINALIZER } from "./records.js";

const PROVISIONED = "Provisioned";

type News = Omit<NewEvent, "subject">;

/** Each cluster has its own turns at the providers, so one whose calls hang delays no other. */
const queueOf = (machine: Whole<Machine>): string => byCluster(machine)[0] ?? "";

function retryOf(progress: Progress<unknown>): Requeue {
  return progress.state === "failed" ? { afterMs: progress.retryInMs } : undefined;
}

function failureOf(
  { lastError = "", cause }: Readonly<{ lastError: string | undefined; cause?: unknown }>,
  otherwise: string,
): Failure {
  const { reason = otherwise, terminal = false } = cause instanceof ProviderError ? cause : {};
  return { reason, terminal, message: lastError };
}

export function machineController(
  term: Term,
  installation: Installation,
  drivers: Registry<ProviderDriver>,
): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const limits = { width: 16, deadlineMs: 600_000, signal, wake };
  const starts = new Background<Instance>({ name: "start instance", ...limits });
  const stops = new Background<void>({ name: "destroy instance", ...limits });
  /** Machines whose start has failed for good. An edit of their provider gives them another try. */
  const givenUp = new Set<string>();
  const providerKey = ({ metadata, spec }: Whole<Machine>): string => keyOf({ ...metadata, name: spec.provider });
  const machinesOf = cache.index(kinds.machine, (machine) => [providerKey(machine)]);

  function report(
    machine: Whole<Machine>,
    verdicts: Record<string, Verdict>,
    change: Partial<MachineStatus> = {},
    news?: News,
  ): Promise<void> {
    const conditions = withConditions(machine.status.conditions, verdicts, new Date());
    const firstReadyAt =
      machine.status.firstReadyAt ?? (isReady({ ...machine, status: { conditions } }) ? new Date() : undefined);
    const write = updateStatus(kinds.machine, machine, { ...change, conditions, firstReadyAt });
    const events = news && write.op !== "keep" ? [{ subject: referenceTo(kinds.machine, machine), ...news }] : [];
    return term.commit({ writes: [write], events });
  }

  function reportWaiting(machine: Whole<Machine>, reason: string, message: string, failure?: Failure): Promise<void> {
    const verdict = fails(reason, message);
    return report(
      machine,
      { [PROVISIONED]: verdict, [READY]: verdict },
      { failure },
      failure && { reason, message, warning: true },
    );
  }

  async function start(machine: Whole<Machine>, provider: Whole<Provider>): Promise<Requeue> {
    if (!isReady(provider)) {
      const cause = conditionOf(provider, READY)?.message || "not prepared yet";
      return void (await reportWaiting(machine, "ProviderNotReady", `Provider ${provider.metadata.name}: ${cause}`));
    }
    if (provider.spec.zones.length > 0 && machine.status.zone === "") {
      if (zonesFor(machine, provider.spec.zones).length > 0) return undefined;
      return void (await reportWaiting(
        machine,
        "InvalidConfiguration",
        `Provider ${provider.metadata.name} has none of its zones`,
      ));
    }
    if (givenUp.has(keyOf(machine.metadata))) return undefined;

    const request = { machine, provider, joinToken: joinTokenFor(installation, machine) };
    const driver = drivers.get(provider.spec.type);
    const start = (deadline: AbortSignal): Promise<Instance> => driver.ensureInstance(request, deadline);
    const progress = starts.advance(keyOf(machine.metadata), start, queueOf(machine));
    if (progress.state === "done") {
      const { id: instanceId, addresses } = progress.value;
      const message = `instance ${instanceId} at ${addresses.join(", ")}`;
      const verdicts = { [PROVISIONED]: holds("InstanceStarted"), [READY]: hostVerdict(machine) };
      await report(
        machine,
        verdicts,
        { instanceId, addresses, failure: undefined },
        { reason: "InstanceStarted", message },
      );
      starts.forget(keyOf(machine.metadata));
    } else if (progress.lastError !== undefined) {
      const failure = failureOf(progress, "CreateError");
      await reportWaiting(
        machine,
        failure.reason,
        `cannot start its instance${failure.terminal ? "" : ", and keeps trying"}: ${failure.message}`,
        failure,
      );
      if (failure.terminal) givenUp.add(keyOf(machine.metadata));
    } else await reportWaiting(machine, "Starting", "starting its instance");
    return retryOf(progress);
  }

  function hostVerdict(machine: Whole<Machine>): Verdict {
    const host = cache.get(kinds.host, keyOf(machine.metadata));
    if (host?.metadata.owner?.uid !== machine.metadata.uid)
      return fails("WaitingForAgent", "waiting for its agent to enrol");
    const own = conditionOf(host, READY) ?? fails("WaitingForAgent", "waiting for its agent to connect");
    return machineReadiness(own, conditionOf(machine, MEMBER), machine.spec.versions !== undefined);
  }

  async function stop(machine: Whole<Machine>, provider: Whole<Provider>): Promise<Requeue> {
    const key = keyOf(machine.metadata);
    // A start in flight could make the instance just after it was found missing.
    if (starts.isRunning(key)) return undefined;
    starts.forget(key);
    givenUp.delete(key);
    if (machine.status.life === Life.DEAD) {
      stops.forget(key);
      const events = [
        { subject: referenceTo(kinds.machine, machine), reason: "Deleted", message: "its instance is gone" },
      ];
      return void (await term.commit({ writes: [liftFinalizer(kinds.machine, machine, INSTANCE_FINALIZER)], events }));
    }

    const driver = drivers.get(provider.spec.type);
    const progress = stops.advance(
      key,
      (deadline) => driver.destroyInstance(machine.metadata.uid, deadline),
      queueOf(machine),
    );
    const failure =
      progress.state === "done" || progress.lastError === undefined ? undefined : failureOf(progress, "DeleteError");
    const verdict = failure
      ? fails(failure.reason, `cannot destroy its instance, and keeps trying: ${failure.message}`)
      : fails("Deleting", "destroying its instance");
    await report(machine, { [READY]: verdict }, { failure, life: progress.state === "done" ? Life.DEAD : Life.DYING });
    return retryOf(progress);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const machine = cache.get(kinds.machine, key);
    // A Provider cannot be deleted while a machine uses it.
    const provider = machine && cache.get(kinds.provider, providerKey(machine));
    if (machine === undefined || provider === undefined) return undefined;
    const { deletingSince, finalizers } = machine.metadata;
    if (deletingSince && !finalizers.includes(MEMBER_FINALIZER)) return stop(machine, provider);
    if (deletingSince)
      return void (await report(machine, { [READY]: fails("Leaving", "it is being taken out of its cluster") }));

    const enrolled = cache.get(kinds.host, key) !== undefined;
    if (!enrolled) {
      const token = cache.get(joinTokenKind, keyOf({ ...machine.metadata, name: machine.metadata.uid }));
      await term.commit({ writes: keepTokenValid(installation, machine, token, Date.now()) });
    }
    if (machine.status.instanceId === "") return start(machine, provider);
    await report(machine, { [READY]: hostVerdict(machine) });
    return enrolled ? undefined : { afterMs: TOKEN_LIFETIME_MS / 4 };
  }

  const controller = new Controller({ name: "machine", log, reconcile });
  cache.onChange(kinds.machine, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.host, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.provider, (provider, before) => {
    for (const key of machinesOf(keyOf(provider.metadata)).map(({ metadata }) => keyOf(metadata))) {
      if (specChanged(provider, before) && givenUp.delete(key)) starts.forget(key);
      wake(key);
    }
  });
  return async () => {
    await controller.run(signal);
    await Promise.all([starts.drained(), stops.drained()]);
  };
}
