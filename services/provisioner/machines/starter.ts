import { InstanceInfo, type Machine, type Provider, type Subnet } from "../../../libs/api/index.js";
import { instanceClaimKind, keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { type MachineEdit, noChange } from "../edits/edit.js";
import { hasFailed, setInstanceStatus } from "../edits/statuses.js";
import { RESOURCES_FINALIZER } from "../graph/graph.js";
import { executorFor } from "../graph/provider-executor.js";
import { zonesFor } from "../placement/place.js";
import type { Providers } from "../providers/providers.js";
import { requireDetached } from "../volumes/require-detached.js";
import type { VolumeIndex } from "../volumes/volume-index.js";
import { bootOf } from "./boot.js";
import { claimNameOf, recordInstance } from "./instance-info.js";
import { planInstance } from "./instance-spec.js";
import type { NextAction } from "./next-action.js";
import { planStart, type StartFacts } from "./plan-start.js";
import { ProviderCalls } from "./provider-calls.js";
import {
  type FailedStart,
  failedStart,
  forgetAttempts,
  recordFailedStart,
  recordSecondInstance,
} from "./start-edits.js";

type StartOutcome = Readonly<{ info: InstanceInfo }> | FailedStart;

/** Gets machines their instances, by carrying out the steps that `planStart` decides on. */
export class Starter {
  readonly calls: ProviderCalls<StartOutcome>;
  readonly #term: Term;
  readonly #context: ServiceContext;
  readonly #providers: Providers;
  readonly #volumes: VolumeIndex;
  readonly #withUid: (uid: string) => Whole<Machine>[];
  readonly #subnetsIn: (project: string) => Whole<Subnet>[];

  constructor(
    term: Term,
    context: ServiceContext,
    providers: Providers,
    volumes: VolumeIndex,
    wake: (key: string) => void,
  ) {
    this.calls = new ProviderCalls("start instance", term, wake);
    this.#term = term;
    this.#context = context;
    this.#providers = providers;
    this.#volumes = volumes;
    this.#withUid = term.cache.index(kinds.machine, ({ metadata }) => [metadata.uid]);
    this.#subnetsIn = term.cache.index(kinds.subnet, byProject);
  }

  /**
   * Returns what a start that has ended has to store. The outcome is kept until the caller has stored it and calls
   * `calls.forget`.
   */
  finished(machine: Whole<Machine>, provider: Whole<Provider>): MachineEdit | undefined {
    const outcome = this.calls.resultOf(machine);
    if (outcome === undefined) return undefined;
    const hasInstance = machine.status.instanceId !== "";
    if ("info" in outcome) {
      return hasInstance ? recordSecondInstance(machine, outcome.info) : this.#record(machine, provider, outcome.info);
    }
    const noLongerMatters = hasInstance || machine.metadata.deletingSince !== undefined || hasFailed(machine);
    return noLongerMatters ? noChange(machine) : this.#recordFailure(this.#factsOf(machine, provider), outcome);
  }

  /** Takes the next step towards an instance, for a machine that has none. */
  next(machine: Whole<Machine>, provider: Whole<Provider>): NextAction {
    const facts = this.#factsOf(machine, provider);
    const step = planStart(facts, Date.now());
    switch (step.kind) {
      case "forget-attempts":
        return { edit: forgetAttempts(machine) };
      case "leave-alone":
        return {};
      case "wait":
        return { waiting: step.verdict };
      case "retry-later":
        return { afterMs: step.afterMs };
      case "refuse":
        return { edit: this.#refuse(facts, step.message) };
      case "mark-provisioning":
        return { edit: setInstanceStatus(machine, { value: INSTANCE.provisioning }) };
      case "call-provider":
        this.calls.advance(machine, provider, (signal) => this.#attempt(facts, signal));
        return {};
    }
  }

  #factsOf(machine: Whole<Machine>, provider: Whole<Provider>): StartFacts {
    const volumeZone = this.#volumes.zoneOf(machine);
    const subnets = this.#subnetsIn(machine.metadata.project);
    const eligibleZones = volumeZone ? [volumeZone] : zonesFor(machine, provider.status.zones, subnets);
    return { machine, provider, eligibleZones, isStarting: this.calls.isRunning(machine) };
  }

  #record(machine: Whole<Machine>, provider: Whole<Provider>, info: InstanceInfo): MachineEdit {
    const name = claimNameOf(machine, info.instance?.id ?? "");
    const claim = this.#term.cache.get(instanceClaimKind, keyOf({ ...machine.metadata, name }));
    try {
      return recordInstance(machine, info, claim);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // The instance is not destroyed here, as its id may be another machine's. A retry or a removal stops it by uid.
      return this.#refuse(
        this.#factsOf(machine, provider),
        `the provider's answer cannot be recorded: ${error.message}`,
      );
    }
  }

  #refuse(facts: StartFacts, message: string): MachineEdit {
    return this.#recordFailure(facts, failedStart(facts, new ProviderError("InvalidConfiguration", message)));
  }

  #recordFailure(facts: StartFacts, failed: FailedStart): MachineEdit {
    return recordFailedStart(facts, failed, { volumeZone: this.#volumes.zoneOf(facts.machine), nowMs: Date.now() });
  }

  /** Never rejects, as a failure is retried by the machine's stored attempts and not by the background task. */
  async #attempt(facts: StartFacts, signal: AbortSignal): Promise<StartOutcome> {
    try {
      return { info: await this.#start(facts.machine, facts.provider, signal) };
    } catch (error) {
      return failedStart(facts, error);
    }
  }

  /**
   * The finalizer is what gets a Provider's resources cleaned up. The sweep adds it as soon as it sees this machine.
   */
  async #waitForResourcesFinalizer(provider: Whole<Provider>, signal: AbortSignal): Promise<void> {
    const { cache } = this.#term;
    const key = keyOf(provider.metadata);
    while (!cache.get(kinds.provider, key)?.metadata.finalizers.includes(RESOURCES_FINALIZER))
      await cache.changed(signal);
  }

  async #start(machine: Whole<Machine>, provider: Whole<Provider>, signal: AbortSignal): Promise<InstanceInfo> {
    const { cache } = this.#term;
    // This call may have waited long in its queue, and the machine may have been removed meanwhile.
    const project = cache.get(kinds.project, keyOf({ project: "", name: machine.metadata.project }));
    const isBeingRemoved = cache.get(kinds.machine, keyOf(machine.metadata))?.metadata.deletingSince !== undefined;
    if (project === undefined || isBeingRemoved) throw new Error("it is no longer wanted");

    const instanceContext = {
      installation: this.#context.installation.id,
      owner: this.#providers.ownerOf(provider),
      project,
      provider,
      subnets: this.#subnetsIn(project.metadata.name),
    };
    const { spec, needs } = planInstance(machine, instanceContext);
    const makesResources = needs.length > 0 || this.#providers.needsCleanUp(provider);
    if (makesResources) await this.#waitForResourcesFinalizer(provider, signal);

    const backend = await this.#providers.open(provider);
    const volumesWithData = this.#volumes.heldBy(machine).filter(({ status }) => status.used);
    const hasMachine = (uid: string): boolean => this.#withUid(uid).length > 0;
    await requireDetached(machine, volumesWithData, provider, backend, hasMachine, signal);
    await executorFor(backend, provider.status.resourceKinds, signal).ensure(needs);

    const boot = await bootOf(this.#context, machine, instanceContext);
    const instance = await backend.start({ ...spec, boot }, signal);
    const volumes = Object.fromEntries(spec.volumes.map(({ name, id }) => [name, id]));
    return InstanceInfo.fromPartial({
      instance,
      nonce: machine.status.nonce,
      volumes,
      attached: Object.keys(volumes),
      profiles: spec.profiles,
    });
  }
}
