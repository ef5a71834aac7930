import { deepEqual } from "fast-equals";
import { conditionFalse, conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import { type Host, Life, type Machine, type Provider } from "../../../libs/api/index.js";
import {
  instanceClaimKind,
  joinTokenKind,
  keyOf,
  kinds,
  MEMBER_FINALIZER,
  type Whole,
} from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { durationMs, formatDuration } from "../../../libs/api/units.js";
import { isAddress } from "../../../libs/base/networks.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byContainerHost, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { machineUidOf, statusReport, tokenIdOf } from "../../../libs/model/machine/records.js";
import { ownVolumesOf } from "../../../libs/model/machine/volumes.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { andThen, type Edit, editStatus, providerKeyOf } from "../edits/edit.js";
import { hasFailed, setInstanceStatus, startOver, wantsRetry } from "../edits/statuses.js";
import type { Providers } from "../providers/providers.js";
import { planVolumes, releaseVolumes, withVolumeChanges } from "../volumes/plan-volumes.js";
import { VolumeIndex } from "../volumes/volume-index.js";
import { claimNameOf } from "./instance-info.js";
import { keepTokenValid, TOKEN_LIFETIME_MS } from "./join-tokens.js";
import { dependantOf, ensureDead, markForRemoval, removeRecord, requestRemoval } from "./life.js";
import { reportReadiness } from "./readiness.js";
import { isReleased, keepsInstance, noteReleased, Releaser } from "./releaser.js";
import { type Move, Starter } from "./starter.js";

const DEFAULT_AGENT_TIMEOUT_MS = 900_000;
const AGENT_LATE: Reason = "JoinClusterTimeoutError";

/** Follows a machine that has its instance, until its agent has enrolled and from then on. */
function watchOver(
  machine: Whole<Machine>,
  provider: Whole<Provider> | undefined,
  host: Whole<Host> | undefined,
): Move {
  const { agent, instance, failure, addresses, instanceId } = machine.status;
  if (host) {
    const wasLate = failure?.reason === AGENT_LATE;
    const change = {
      ...((wasLate || agent?.value === "pending") && { agent: statusReport("started") }),
      ...(wasLate && { failure: undefined, instance: statusReport(INSTANCE.running) }),
      addresses: addresses.length > 0 ? addresses : (host.status.facts?.addresses.filter(isAddress) ?? []),
    };
    return { edit: editStatus(machine, change) };
  }
  const limitMs = durationMs(provider?.spec.agentTimeout) || DEFAULT_AGENT_TIMEOUT_MS;
  const afterMs = (instance?.since?.getTime() ?? 0) + limitMs - Date.now();
  if (hasFailed(machine) || afterMs > 0) return { afterMs: afterMs > 0 ? afterMs : undefined };
  const message = `the agent on ${instanceId} has not enrolled within ${formatDuration(limitMs)}; check that it can reach the hub`;
  // Not terminal: it may yet come, and a health check has its own limit for that.
  const late = editStatus(machine, { failure: { reason: AGENT_LATE, message, terminal: false } });
  return { edit: andThen(late, (next) => setInstanceStatus(next, { value: INSTANCE.failed, message })) };
}

/** The worker. Containers go the same way, but their host's agent makes the calls that start and destroy them. */
export function machineController(term: Term, context: ServiceContext, providers: Providers): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const volumes = new VolumeIndex(cache);
  const starter = new Starter(term, context, providers, volumes, wake);
  const releaser = new Releaser(term, providers, wake);
  const machinesOf = cache.index(kinds.machine, (machine) =>
    machine.status.firstReadyAt && !machine.metadata.deletingSince ? [] : [providerKeyOf(machine)],
  );
  const containersOn = cache.index(kinds.machine, byContainerHost);
  const subnetsIn = cache.index(kinds.subnet, byProject);

  function volumeEdit(machine: Whole<Machine>, provider: Whole<Provider>): Edit | undefined {
    const held = volumes.heldBy(machine);
    if (held.length === 0 && ownVolumesOf(machine).length === 0) return undefined;
    const facts = {
      owner: providers.ownerOf(provider),
      isPlaced: isReady(provider) && (machine.status.zone !== "" || provider.status.zones.length === 0),
      held,
      inheritance: volumes.inheritanceOf(machine),
      hasRecord: (id: string) => volumes.isKnown(providerKeyOf(machine), id),
    };
    return planVolumes(machine, facts, new Date());
  }

  async function whileDying(machine: Whole<Machine>, provider: Whole<Provider> | undefined): Promise<Move> {
    const { metadata, status } = machine;
    const { forceAt, keepInstance = false } = status.removal ?? {};
    const containers = containersOn(keyOf(metadata));
    // Force never skips the cluster: its drain and its quorum come first.
    if (metadata.finalizers.includes(MEMBER_FINALIZER))
      return { waiting: conditionFalse("Leaving", "it is being taken out of its cluster") };
    for (const container of forceAt ? containers : [])
      await term.commit(requestRemoval(container, [], { forceAt, keepInstance }));
    const dependant = dependantOf(machine, containers.map((container) => container.metadata.name).sort());
    if (dependant) return { waiting: conditionFalse("HasContainers", dependant.message) };

    const waiting = conditionFalse("Deleting", "its record is being removed");
    if (isReleased(machine)) {
      if (status.life !== Life.DEAD || !status.removal?.marked)
        return { waiting, edit: andThen(ensureDead(machine, []), markForRemoval) };
      const keeps = keepsInstance(machine, provider);
      const removal = removeRecord(
        machine,
        subnetsIn(metadata.project),
        `its instance is ${keeps ? "kept" : "released"}`,
      );
      return { edit: withVolumeChanges(removal, releaseVolumes(machine, volumes.heldBy(machine), keeps, new Date())) };
    }
    const forceInMs = releaser.givesUpAtMs(machine) - Date.now();
    const move = starter.calls.isRunning(machine)
      ? { waiting: conditionFalse("Deleting", "waiting for the start of its instance to end") }
      : releaser.next(machine, provider);
    if (forceInMs > 0 || (move.edit && isReleased(move.edit.writes[0].resource)))
      return { waiting, ...move, afterMs: Math.min(forceInMs, move.afterMs ?? forceInMs) };
    const where = provider ? `at Provider ${provider.metadata.name}` : `on ${machine.spec.container?.host}`;
    const message = `removed by force; ${status.instanceId ? `the instance ${status.instanceId}` : "an instance"} may be left ${where}`;
    return { waiting, edit: noteReleased(machine, { reason: "InstanceLeft", message, warning: true }) };
  }

  function whileRetried(
    machine: Whole<Machine>,
    provider: Whole<Provider> | undefined,
    host: Whole<Host> | undefined,
  ): Move {
    const waiting = conditionFalse("Retrying", "its failed instance is released first");
    if (starter.calls.isRunning(machine)) return { waiting };
    if (!isReleased(machine)) return { waiting, ...releaser.next(machine, provider) };
    releaser.calls.forget(machine);
    const claim = cache.get(
      instanceClaimKind,
      keyOf({ ...machine.metadata, name: claimNameOf(machine, machine.status.instanceId) }),
    );
    return { edit: startOver(machine, host, claim?.spec.machine === machine.metadata.name ? claim : undefined) };
  }

  async function whileAlive(
    machine: Whole<Machine>,
    provider: Whole<Provider> | undefined,
    host: Whole<Host> | undefined,
  ): Promise<Move> {
    const { metadata, status } = machine;
    if (status.releasing || wantsRetry(machine)) return whileRetried(machine, provider, host);
    const { isSimulated, usesExistingHosts } = capabilitiesOf(provider?.spec);
    if (isSimulated !== status.simulated) return { edit: editStatus(machine, { simulated: isSimulated }) };
    const needsToken = host === undefined && !usesExistingHosts;
    if (needsToken) {
      const token = cache.get(joinTokenKind, keyOf({ ...metadata, name: tokenIdOf(machine) }));
      await term.commit({ writes: keepTokenValid(context.installation, machine, token) });
    }
    const move =
      status.instanceId !== "" ? watchOver(machine, provider, host) : provider ? starter.next(machine, provider) : {};
    return needsToken ? { ...move, afterMs: Math.min(TOKEN_LIFETIME_MS / 4, move.afterMs ?? TOKEN_LIFETIME_MS) } : move;
  }

  async function reconcile(key: string): Promise<Requeue> {
    const machine = cache.get(kinds.machine, key);
    // A Provider cannot be deleted while a machine uses it.
    const provider = machine && cache.get(kinds.provider, providerKeyOf(machine));
    if (machine === undefined) releaser.forget(key);
    if (machine === undefined || (provider === undefined && !machine.spec.container)) return undefined;
    const ofVolumes = provider && volumeEdit(machine, provider);
    if (ofVolumes) {
      await term.commit(ofVolumes);
      return { afterMs: 0 };
    }
    const named = cache.get(kinds.host, key);
    const host = named && machineUidOf(named) === machine.metadata.uid ? named : undefined;
    const started = provider && starter.finished(machine, provider);
    const {
      edit = editStatus(machine, {}),
      waiting,
      afterMs,
    }: Move = started
      ? { edit: started, afterMs: 0 }
      : await (machine.metadata.deletingSince ? whileDying(machine, provider) : whileAlive(machine, provider, host));
    await term.commit(
      edit.writes[0].op === "remove" ? edit : andThen(edit, (next) => reportReadiness(next, host, waiting)),
    );
    if (started) starter.calls.forget(machine);
    return afterMs !== undefined && Number.isFinite(afterMs) ? { afterMs } : undefined;
  }

  const controller = new Controller({ name: "machine", log, reconcile });
  cache.onChange(kinds.machine, (machine, _, removed) => {
    wake(keyOf(machine.metadata));
    if (removed) byContainerHost(machine).forEach(wake);
  });
  cache.onChange(kinds.volume, (volume) => {
    for (const { metadata } of volumes.heirsTo(volume)) wake(keyOf(metadata));
  });
  cache.onChange(kinds.host, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.provider, (provider, before) => {
    const matters = (each: Whole<Provider> | undefined): unknown =>
      each && [each.spec, each.status.zones, each.status.observedGeneration, conditionOf(each, READY)];
    if (!deepEqual(matters(provider), matters(before)))
      for (const { metadata } of machinesOf(keyOf(provider.metadata))) wake(keyOf(metadata));
  });
  return async () => {
    await controller.run(signal);
    await Promise.all([starter.calls.drained(), releaser.calls.drained()]);
  };
}
