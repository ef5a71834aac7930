import {
  conditionOf,
  fails,
  holds,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import { Life, type Machine, type MachineStatus, type Provider } from "../../../libs/api/index.js";
import { joinTokenKind, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import type { Registry } from "../../../libs/base/registry.js";
import { Background, type Progress } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { liftFinalizer, type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import type { Installation } from "../../../libs/system/installation.js";
import type { Instance, ProviderDriver } from "../providers/driver.js";
import { joinTokenFor, keepTokenValid, TOKEN_LIFETIME_MS } from "./join-tokens.js";
import { INSTANCE_FINALIZER } from "./records.js";

const PROVISIONED = "Provisioned";

type News = Omit<NewEvent, "subject">;

function retryOf(progress: Progress<unknown>): Requeue {
  return progress.state === "failed" ? { afterMs: progress.retryInMs } : undefined;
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
  const providerKey = ({ metadata, spec }: Whole<Machine>): string => keyOf({ ...metadata, name: spec.provider });
  const machinesOf = cache.index(kinds.machine, (machine) => [providerKey(machine)]);

  function report(
    machine: Whole<Machine>,
    verdicts: Record<string, Verdict>,
    change: Partial<MachineStatus> = {},
    news?: News,
  ): Promise<void> {
    const conditions = withConditions(machine.status.conditions, verdicts, new Date());
    const write = updateStatus(kinds.machine, machine, { ...change, conditions });
    const events = news && write.op !== "keep" ? [{ subject: referenceTo(kinds.machine, machine), ...news }] : [];
    return term.commit({ writes: [write], events });
  }

  function reportWaiting(machine: Whole<Machine>, reason: string, message: string, news?: News): Promise<void> {
    return report(machine, { [PROVISIONED]: fails(reason, message), [READY]: fails(reason, message) }, {}, news);
  }

  async function start(machine: Whole<Machine>, provider: Whole<Provider>): Promise<Requeue> {
    if (!isReady(provider)) {
      const cause = conditionOf(provider, READY)?.message || "not prepared yet";
      return void (await reportWaiting(machine, "ProviderNotReady", `Provider ${provider.metadata.name}: ${cause}`));
    }
    if (provider.spec.zones.length > 0 && machine.status.zone === "") return undefined;

    const request = { machine, provider, joinToken: joinTokenFor(installation, machine) };
    const driver = drivers.get(provider.spec.type);
    const progress = starts.advance(keyOf(machine.metadata), (deadline) => driver.ensureInstance(request, deadline));
    if (progress.state === "done") {
      const { id: instanceId, addresses } = progress.value;
      const message = `instance ${instanceId} at ${addresses.join(", ")}`;
      const verdicts = { [PROVISIONED]: holds("InstanceStarted"), [READY]: hostVerdict(machine) };
      await report(machine, verdicts, { instanceId, addresses }, { reason: "InstanceStarted", message });
      starts.forget(keyOf(machine.metadata));
    } else if (progress.lastError !== undefined) {
      const message = `cannot start its instance, and keeps trying: ${progress.lastError}`;
      await reportWaiting(machine, "StartFailed", message, { reason: "StartFailed", message, warning: true });
    } else await reportWaiting(machine, "Starting", "starting its instance");
    return retryOf(progress);
  }

  function hostVerdict(machine: Whole<Machine>): Verdict {
    const host = cache.get(kinds.host, keyOf(machine.metadata));
    if (host?.metadata.owner?.uid !== machine.metadata.uid)
      return fails("WaitingForAgent", "waiting for its agent to enrol");
    return conditionOf(host, READY) ?? fails("WaitingForAgent", "waiting for its agent to connect");
  }

  async function stop(machine: Whole<Machine>, provider: Whole<Provider>): Promise<Requeue> {
    const key = keyOf(machine.metadata);
    // A start in flight could make the instance just after it was found missing.
    if (starts.isRunning(key)) return undefined;
    starts.forget(key);
    if (machine.status.life === Life.DEAD) {
      stops.forget(key);
      const events = [
        { subject: referenceTo(kinds.machine, machine), reason: "Deleted", message: "its instance is gone" },
      ];
      return void (await term.commit({ writes: [liftFinalizer(kinds.machine, machine, INSTANCE_FINALIZER)], events }));
    }

    const driver = drivers.get(provider.spec.type);
    const progress = stops.advance(key, (deadline) => driver.destroyInstance(machine.metadata.uid, deadline));
    const failure = progress.state === "done" ? undefined : progress.lastError;
    const verdict = failure
      ? fails("DestroyFailed", `cannot destroy its instance, and keeps trying: ${failure}`)
      : fails("Deleting", "destroying its instance");
    await report(machine, { [READY]: verdict }, { life: progress.state === "done" ? Life.DEAD : Life.DYING });
    return retryOf(progress);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const machine = cache.get(kinds.machine, key);
    // A Provider cannot be deleted while a machine uses it.
    const provider = machine && cache.get(kinds.provider, providerKey(machine));
    if (machine === undefined || provider === undefined) return undefined;
    if (machine.metadata.deletingSince) return stop(machine, provider);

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
  cache.onChange(kinds.provider, ({ metadata }) => {
    for (const machine of machinesOf(keyOf(metadata))) wake(keyOf(machine.metadata));
  });
  return async () => {
    await controller.run(signal);
    await Promise.all([starts.drained(), stops.drained()]);
  };
}
