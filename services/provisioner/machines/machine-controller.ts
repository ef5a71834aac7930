import { deepEqual } from "fast-equals";
import { conditionFalse, conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import { type Host, Life, type Machine, type Provider, type Subnet } from "../../../libs/api/index.js";
import {
  instanceClaimKind,
  joinTokenKind,
  keyOf,
  kinds,
  MEMBER_FINALIZER,
  type Whole,
} from "../../../libs/api/kinds.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byContainerHost, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { whyStillListed } from "../../../libs/model/machine/followers.js";
import { machineUidOf, tokenIdOf } from "../../../libs/model/machine/records.js";
import { ownVolumesOf } from "../../../libs/model/machine/volumes.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { andThen, editStatus, type MachineEdit, noChange, providerKeyOf } from "../edits/edit.js";
import { isRetryRequested, startOver } from "../edits/statuses.js";
import type { Providers } from "../providers/providers.js";
import { planVolumes, releaseVolumes, withVolumeChanges } from "../volumes/plan-volumes.js";
import { VolumeIndex } from "../volumes/volume-index.js";
import { awaitAgent } from "./await-agent.js";
import { ConsoleReader } from "./console-reader.js";
import { claimNameOf } from "./instance-info.js";
import { keepTokenValid, TOKEN_LIFETIME_MS } from "./join-tokens.js";
import { ensureDead, findDependant, markForRemoval, removeRecord, requestRemoval } from "./life.js";
import type { NextAction } from "./next-action.js";
import { reportReadiness } from "./readiness.js";
import { isReleased, keepsInstance, markReleased, Releaser } from "./releaser.js";
import { Starter } from "./starter.js";

/** A machine, with its Provider unless it is a container, and with its Host once its agent has enrolled. */
type MachineView = Readonly<{
  machine: Whole<Machine>;
  provider: Whole<Provider> | undefined;
  host: Whole<Host> | undefined;
}>;

/** Records that a forced removal has given up on the instance. */
function abandonInstance({ machine, provider }: MachineView): MachineEdit {
  const { instanceId } = machine.status;
  const what = instanceId ? `the instance ${instanceId}` : "an instance";
  const where = provider ? `at Provider ${provider.metadata.name}` : `on ${machine.spec.container?.host}`;
  const message = `removed by force; ${what} may be left ${where}`;
  return markReleased(machine, { reason: "InstanceLeft", message, warning: true });
}

/** Returns the parts of a Provider that can change what is done for its machines. */
function relevantParts(provider: Whole<Provider> | undefined): unknown {
  if (provider === undefined) return undefined;
  return [provider.spec, provider.status.zones, provider.status.observedGeneration, conditionOf(provider, READY)];
}

/**
 * Takes each machine through its life: it gets an instance, its agent enrols, and in the end its instance is released
 * and its record removed. A container goes the same way, but its host's agent starts and destroys its instance.
 */
class MachineReconciler {
  readonly #term: Term;
  readonly #context: ServiceContext;
  readonly #providers: Providers;
  readonly #volumes: VolumeIndex;
  readonly #starter: Starter;
  readonly #releaser: Releaser;
  readonly #consoles: ConsoleReader;
  readonly #containersOn: (machineKey: string) => Whole<Machine>[];
  readonly #subnetsIn: (project: string) => Whole<Subnet>[];

  constructor(
    term: Term,
    context: ServiceContext,
    providers: Providers,
    volumes: VolumeIndex,
    wake: (key: string) => void,
  ) {
    this.#term = term;
    this.#context = context;
    this.#providers = providers;
    this.#volumes = volumes;
    this.#starter = new Starter(term, context, providers, volumes, wake);
    this.#releaser = new Releaser(term, providers, wake);
    this.#consoles = new ConsoleReader(term, providers, wake);
    this.#containersOn = term.cache.index(kinds.machine, byContainerHost);
    this.#subnetsIn = term.cache.index(kinds.subnet, byProject);
  }

  async reconcile(key: string): Promise<Requeue> {
    const machine = this.#term.cache.get(kinds.machine, key);
    if (machine === undefined) {
      this.#releaser.forget(key);
      return undefined;
    }
    const view = this.#viewOf(machine);
    // A Provider cannot be deleted while a machine uses it, so only a container should be without one.
    if (view.provider === undefined && !machine.spec.container) return undefined;

    const volumeEdit = this.#planVolumes(view);
    if (volumeEdit) {
      await this.#term.commit(volumeEdit);
      return { afterMs: 0 };
    }

    const finishedStart = view.provider && this.#starter.finished(machine, view.provider);
    if (finishedStart) {
      await this.#store(view, { edit: finishedStart });
      this.#starter.calls.forget(machine);
      return { afterMs: 0 };
    }

    const action = machine.metadata.deletingSince ? await this.#whileDying(view) : await this.#whileAlive(view);
    await this.#store(view, action);
    const { afterMs } = action;
    return afterMs !== undefined && Number.isFinite(afterMs) ? { afterMs } : undefined;
  }

  /** Resolves once the calls to providers that are in flight have ended. */
  async drained(): Promise<void> {
    await Promise.all([this.#starter, this.#releaser, this.#consoles].map(({ calls }) => calls.drained()));
  }

  #viewOf(machine: Whole<Machine>): MachineView {
    const { cache } = this.#term;
    const namesake = cache.get(kinds.host, keyOf(machine.metadata));
    const host = namesake && machineUidOf(namesake) === machine.metadata.uid ? namesake : undefined;
    return { machine, provider: cache.get(kinds.provider, providerKeyOf(machine)), host };
  }

  /** Commits an action's edit together with the conditions that follow from it. */
  #store({ machine, host }: MachineView, { edit = noChange(machine), waiting }: NextAction): Promise<void> {
    const removesMachine = edit.writes[0].op === "remove";
    return this.#term.commit(removesMachine ? edit : andThen(edit, (next) => reportReadiness(next, host, waiting)));
  }

  #planVolumes({ machine, provider }: MachineView): MachineEdit | undefined {
    if (provider === undefined) return undefined;
    const held = this.#volumes.heldBy(machine);
    if (held.length === 0 && ownVolumesOf(machine).length === 0) return undefined;
    const facts = {
      owner: this.#providers.ownerOf(provider),
      isPlaced: isReady(provider) && (machine.status.zone !== "" || provider.status.zones.length === 0),
      held,
      inheritance: this.#volumes.inheritanceOf(machine),
      hasRecord: (id: string) => this.#volumes.isKnown(providerKeyOf(machine), id),
    };
    return planVolumes(machine, facts, new Date());
  }

  async #whileAlive(view: MachineView): Promise<NextAction> {
    const { machine, provider, host } = view;
    if (machine.status.releasing || isRetryRequested(machine)) return this.#whileRetrying(view);

    const { isSimulated, usesExistingHosts } = capabilitiesOf(provider?.spec);
    if (isSimulated !== machine.status.simulated) return { edit: editStatus(machine, { simulated: isSimulated }) };
    // An existing host enrols by itself, and needs no join token of the machine's.
    if (host || usesExistingHosts) return this.#provision(view);

    const token = this.#term.cache.get(joinTokenKind, keyOf({ ...machine.metadata, name: tokenIdOf(machine) }));
    await this.#term.commit({ writes: keepTokenValid(this.#context.installation, machine, token) });
    const action = this.#provision(view);
    // The machine is looked at again in time to extend its token.
    return { ...action, afterMs: Math.min(TOKEN_LIFETIME_MS / 4, action.afterMs ?? Number.POSITIVE_INFINITY) };
  }

  #provision(view: MachineView): NextAction {
    const { machine, provider, host } = view;
    const hasInstance = machine.status.instanceId !== "";
    if (host || !hasInstance) this.#consoles.calls.forget(machine);
    if (hasInstance) return this.#awaitAgent(view);
    return provider ? this.#starter.next(machine, provider) : {};
  }

  #awaitAgent({ machine, provider, host }: MachineView): NextAction {
    const nowMs = Date.now();
    const action = awaitAgent(machine, provider, host, nowMs);
    if (action.edit || provider === undefined) return action;

    const { edit, afterMs = Number.POSITIVE_INFINITY } = this.#consoles.next(machine, provider, nowMs);
    return { edit, afterMs: Math.min(afterMs, action.afterMs ?? afterMs) };
  }

  #whileRetrying({ machine, provider, host }: MachineView): NextAction {
    const waiting = conditionFalse("Retrying", "its failed instance is released first");
    if (this.#starter.calls.isRunning(machine)) return { waiting };
    if (!isReleased(machine)) return { waiting, ...this.#releaser.next(machine, provider) };

    this.#releaser.calls.forget(machine);
    const claimKey = keyOf({ ...machine.metadata, name: claimNameOf(machine, machine.status.instanceId) });
    const claim = this.#term.cache.get(instanceClaimKind, claimKey);
    const ownClaim = claim?.spec.machine === machine.metadata.name ? claim : undefined;
    return { edit: startOver(machine, host, ownClaim) };
  }

  async #whileDying(view: MachineView): Promise<NextAction> {
    const { machine } = view;
    // Force never skips the cluster: its drain and its quorum come first.
    if (machine.metadata.finalizers.includes(MEMBER_FINALIZER)) {
      return { waiting: conditionFalse("Leaving", "it is being taken out of its cluster") };
    }

    // A forced removal also forces that of the machine's containers.
    const containers = this.#containersOn(keyOf(machine.metadata));
    const { forceAt, keepInstance = false } = machine.status.removal ?? {};
    if (forceAt) {
      for (const container of containers)
        await this.#term.commit(requestRemoval(container, [], { forceAt, keepInstance }));
    }
    const dependant = findDependant(machine, containers.map(({ metadata }) => metadata.name).sort());
    if (dependant) return { waiting: conditionFalse("HasContainers", dependant.message) };

    const stillListed = forceAt || isReleased(machine) ? undefined : whyStillListed(view.host);
    if (stillListed) return { waiting: conditionFalse("StillListed", stillListed) };

    const action = isReleased(machine) ? { edit: this.#nextRemovalStep(view) } : this.#releaseInstance(view);
    return { waiting: conditionFalse("Deleting", "its record is being removed"), ...action };
  }

  /** Releases a dying machine's instance. If the removal is forced, it gives up once the grace period is over. */
  #releaseInstance(view: MachineView): NextAction {
    const { machine, provider } = view;
    const graceLeftMs = this.#releaser.startGracePeriod(machine) - Date.now();
    const action: NextAction = this.#starter.calls.isRunning(machine)
      ? { waiting: conditionFalse("Deleting", "waiting for the start of its instance to end") }
      : this.#releaser.next(machine, provider);

    const hasSucceeded = action.edit !== undefined && isReleased(action.edit.writes[0].resource);
    if (graceLeftMs <= 0 && !hasSucceeded) return { edit: abandonInstance(view) };
    return { ...action, afterMs: Math.min(graceLeftMs, action.afterMs ?? graceLeftMs) };
  }

  /** A released machine is first stored as dead and marked, and its record is removed in the next pass. */
  #nextRemovalStep({ machine, provider }: MachineView): MachineEdit {
    const { metadata, status } = machine;
    if (status.life !== Life.DEAD || !status.removal?.marked) return andThen(ensureDead(machine, []), markForRemoval);

    const isKept = keepsInstance(machine, provider);
    const message = `its instance is ${isKept ? "kept" : "released"}`;
    const removal = removeRecord(machine, this.#subnetsIn(metadata.project), message);
    return withVolumeChanges(removal, releaseVolumes(machine, this.#volumes.heldBy(machine), isKept, new Date()));
  }
}

/** Sets up the controller of machines, and returns the function that runs it. */
export function machineController(term: Term, context: ServiceContext, providers: Providers): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const volumes = new VolumeIndex(cache);
  const reconciler = new MachineReconciler(term, context, providers, volumes, wake);
  const controller = new Controller({ name: "machine", log, reconcile: (key) => reconciler.reconcile(key) });
  // A machine that is in service needs nothing of its provider until it is removed.
  const machinesNeeding = cache.index(kinds.machine, (machine) =>
    machine.status.firstReadyAt && !machine.metadata.deletingSince ? [] : [providerKeyOf(machine)],
  );

  cache.onChange(kinds.machine, (machine, _, removed) => {
    wake(keyOf(machine.metadata));
    // The host of a removed container may have been waiting for it to go.
    if (removed) byContainerHost(machine).forEach(wake);
  });
  cache.onChange(kinds.volume, (volume) => {
    for (const { metadata } of volumes.heirsTo(volume)) wake(keyOf(metadata));
  });
  cache.onChange(kinds.host, ({ metadata }) => wake(keyOf(metadata)));
  cache.onChange(kinds.provider, (provider, before) => {
    if (deepEqual(relevantParts(provider), relevantParts(before))) return;
    for (const { metadata } of machinesNeeding(keyOf(provider.metadata))) wake(keyOf(metadata));
  });

  return async () => {
    await controller.run(signal);
    await reconciler.drained();
  };
}
