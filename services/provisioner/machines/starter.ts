import type { Verdict } from "../../../libs/api/conditions.js";
import { InstanceInfo, type Machine, type Provider, type Subnet } from "../../../libs/api/index.js";
import { instanceClaimKind, keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { type Edit, editStatus } from "../edits/edit.js";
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
import { planStart, type StartFacts } from "./plan-start.js";
import { ProviderCalls } from "./provider-calls.js";
import {
  type FailedStart,
  failedStart,
  forgetAttempts,
  recordFailedStart,
  recordSecondInstance,
} from "./start-edits.js";

/** What the worker does next for one machine: store an edit, say what it waits for, and look again later. */
export type Move = Readonly<{ edit?: Edit | undefined; waiting?: Verdict | undefined; afterMs?: number | undefined }>;

type Outcome = Readonly<{ info: InstanceInfo }> | FailedStart;

/** Gets machines their instances, by carrying out the steps that `planStart` decides on. */
export class Starter {
  readonly calls: ProviderCalls<Outcome>;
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

  /** What a finished start has to store. It stays until the caller has stored it and calls `calls.forget`. */
  finished(machine: Whole<Machine>, provider: Whole<Provider>): Edit | undefined {
    const outcome = this.calls.resultOf(machine);
    if (outcome === undefined) return undefined;
    const hasInstance = machine.status.instanceId !== "";
    if ("info" in outcome) {
      return hasInstance ? recordSecondInstance(machine, outcome.info) : this.#record(machine, provider, outcome.info);
    }
    const noLongerMatters = hasInstance || machine.metadata.deletingSince !== undefined || hasFailed(machine);
    return noLongerMatters ? editStatus(machine, {}) : this.#recordFailure(this.#factsOf(machine, provider), outcome);
  }

  next(machine: Whole<Machine>, provider: Whole<Provider>): Move {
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

  #record(machine: Whole<Machine>, provider: Whole<Provider>, info: InstanceInfo): Edit {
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

  #refuse(facts: StartFacts, message: string): Edit {
    return this.#recordFailure(facts, failedStart(facts, new ProviderError("InvalidConfiguration", message)));
  }

  #recordFailure(facts: StartFacts, failed: FailedStart): Edit {
    return recordFailedStart(facts, failed, { volumeZone: this.#volumes.zoneOf(facts.machine), nowMs: Date.now() });
  }

  /** Never rejects, as a failure is retried by the machine's stored attempts and not by the background task. */
  async #attempt(facts: StartFacts, signal: AbortSignal): Promise<Outcome> {
    try {
      return { info: await this.#start(facts.machine, facts.provider, signal) };
    } catch (error) {
      return failedStart(facts, error);
    }
  }

  async #start(machine: Whole<Machine>, provider: Whole<Provider>, signal: AbortSignal): Promise<InstanceInfo> {
    const { cache } = this.#term;
    const project = cache.get(kinds.project, keyOf({ project: "", name: machine.metadata.project }));
    // It may have waited long for its turn.
    if (project === undefined || cache.get(kinds.machine, keyOf(machine.metadata))?.metadata.deletingSince)
      throw new Error("it is no longer wanted");
    const owner = this.#providers.ownerOf(provider);
    const surroundings = {
      installation: this.#context.installation.id,
      owner,
      project,
      provider,
      subnets: this.#subnetsIn(project.metadata.name),
    };
    const { spec, needs } = planInstance(machine, surroundings);
    // The finalizer is what has them cleaned up, and the sweep adds it as soon as it sees this machine.
    while (
      needs.length > 0 &&
      !cache.get(kinds.provider, keyOf(provider.metadata))?.metadata.finalizers.includes(RESOURCES_FINALIZER)
    )
      await cache.changed(signal);
    const backend = await this.#providers.open(provider);
    const used = this.#volumes.heldBy(machine).filter(({ status }) => status.used);
    await requireDetached(machine, used, provider, backend, (uid) => this.#withUid(uid).length > 0, signal);
    await executorFor(backend, provider.status.resourceKinds, signal).ensure(needs);
    const instance = await backend.start({ ...spec, boot: await bootOf(this.#context, machine, surroundings) }, signal);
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
