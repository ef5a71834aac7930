import { conditionOf, fails, isReady, READY, type Verdict } from "../../../libs/api/conditions.js";
import { InstanceInfo, type Machine, type Provider, StartAttempts, type Subnet } from "../../../libs/api/index.js";
import { instanceClaimKind, keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { ProviderError } from "../../../libs/instances/backend.js";
import { INSTANCE } from "../../../libs/machines/words.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/system/process/service.js";
import { executorFor } from "../graph/provider-executor.js";
import { RESOURCES_FINALIZER } from "../graph/sweep-controller.js";
import { zonesFor } from "../placement/place.js";
import type { Providers } from "../providers/providers.js";
import { requireDetached } from "../volumes/require-detached.js";
import type { VolumeIndex } from "../volumes/volume-index.js";
import { bootOf } from "./boot.js";
import { andThen, type Edit, editStatus } from "./edit.js";
import { claimNameOf, recordInstance } from "./instance-info.js";
import { planInstance } from "./instance-spec.js";
import { planRetry } from "./plan-retry.js";
import { failureOf, ProviderCalls } from "./provider-calls.js";
import { hasFailed, setInstanceStatus } from "./statuses.js";

/** What the worker does next for one machine: store an edit, say what it waits for, and look again later. */
export type Move = Readonly<{ edit?: Edit | undefined; waiting?: Verdict | undefined; afterMs?: number | undefined }>;

type Outcome = Readonly<{ info: InstanceInfo } | { error: unknown; zone: string; generations: number }>;

const generationsOf = (machine: Whole<Machine>, provider: Whole<Provider>): number =>
  machine.metadata.generation + provider.metadata.generation;

/** Gets machines their instances. */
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
    const { metadata, status } = machine;
    if (status.instanceId !== "") return this.#superseded(machine, outcome);
    if ("error" in outcome)
      return metadata.deletingSince || hasFailed(machine)
        ? editStatus(machine, {})
        : this.#failed(machine, provider, outcome);
    try {
      const name = claimNameOf(machine, outcome.info.instance?.id ?? "");
      return recordInstance(
        machine,
        outcome.info,
        this.#term.cache.get(instanceClaimKind, keyOf({ ...metadata, name })),
      );
    } catch (cause) {
      if (!(cause instanceof ApiError)) throw cause;
      // It is not destroyed here: the id that it came back with may be another machine's. A retry or a removal stops it by uid.
      const error = new ProviderError(
        "InvalidConfiguration",
        `the provider's answer cannot be recorded: ${cause.message}`,
      );
      return this.#failed(machine, provider, {
        error,
        zone: status.zone,
        generations: generationsOf(machine, provider),
      });
    }
  }

  next(machine: Whole<Machine>, provider: Whole<Provider>): Move {
    const { attempts, instance, zone } = machine.status;
    const generations = generationsOf(machine, provider);
    if (attempts && attempts.generations !== generations && !this.calls.isRunning(machine)) {
      const reset = editStatus(machine, {
        attempts: undefined,
        failure: undefined,
        agent: machine.status.agent && { ...machine.status.agent, value: "pending", message: "" },
      });
      return { edit: andThen(reset, (next) => setInstanceStatus(next, { value: INSTANCE.provisioning })) };
    }
    if (hasFailed(machine)) return {};
    if (!isReady(provider)) {
      const cause = conditionOf(provider, READY)?.message || "not prepared yet";
      return { waiting: fails("ProviderNotReady", `Provider ${provider.metadata.name}: ${cause}`) };
    }
    const afterMs = (attempts?.nextAt?.getTime() ?? 0) - Date.now();
    if (afterMs > 0) return { afterMs };
    if (zone === "" && provider.status.zones.length > 0) {
      if (this.#eligibleZones(machine, provider).length > 0) return {};
      const error = new ProviderError(
        "InvalidConfiguration",
        `Provider ${provider.metadata.name} has none of its zones`,
      );
      return { edit: this.#failed(machine, provider, { error, zone, generations }) };
    }
    // Stored first: a machine that is still pending is known to have nothing at the provider.
    if (instance?.value !== INSTANCE.provisioning)
      return { edit: setInstanceStatus(machine, { value: INSTANCE.provisioning }) };
    const start = (signal: AbortSignal): Promise<Outcome> =>
      this.#start(machine, provider, signal).then(
        (info) => ({ info }),
        (error: unknown) => ({ error, zone, generations }),
      );
    this.calls.advance(machine, provider, start);
    return {};
  }

  #eligibleZones(machine: Whole<Machine>, provider: Whole<Provider>): string[] {
    const tied = this.#volumes.zoneOf(machine);
    return tied ? [tied] : zonesFor(machine, provider.status.zones, this.#subnetsIn(machine.metadata.project));
  }

  /** Someone has recorded an instance through the API meanwhile. Ours, if it is another, goes when the machine does. */
  #superseded(machine: Whole<Machine>, outcome: Outcome): Edit {
    const id = "info" in outcome ? outcome.info.instance?.id : undefined;
    const edit = editStatus(machine, {});
    if (id === undefined || id === machine.status.instanceId) return edit;
    const { project, name, uid } = machine.metadata;
    const message = `the instance ${id} was started too, and cannot enrol; it goes with the machine`;
    return {
      ...edit,
      events: [
        { subject: { kind: kinds.machine.name, project, name, uid }, reason: "SecondInstance", message, warning: true },
      ],
    };
  }

  #failed(
    machine: Whole<Machine>,
    provider: Whole<Provider>,
    { error, zone, generations }: Extract<Outcome, { error: unknown }>,
  ): Edit {
    const cause = failureOf(error, "CreateError");
    const { attempts, zone: nextZone } = planRetry(
      {
        ...{ failure: cause, zone, zonal: error instanceof ProviderError ? error.zonal : !(error instanceof ApiError) },
        eligibleZones: this.#eligibleZones(machine, provider),
        attempts: StartAttempts.fromPartial({ ...machine.status.attempts, generations }),
      },
      provider.spec,
      Date.now(),
    );
    const what = `cannot start its instance${zone && ` in zone ${zone}`}`;
    const told = attempts.nextAt
      ? {
          value: INSTANCE.provisioning,
          message: `${what}: ${cause.message}; next try at ${attempts.nextAt.toISOString()}`,
        }
      : { value: INSTANCE.failed, message: `${what}, and has stopped trying: ${cause.message}` };
    const isNews = attempts.nextAt && cause.message !== machine.status.failure?.message;
    const failure = { ...cause, terminal: attempts.nextAt === undefined };
    const edit = editStatus(
      machine,
      { attempts, failure, zone: this.#volumes.zoneOf(machine) ?? nextZone },
      isNews ? { reason: cause.reason, message: told.message, warning: true } : undefined,
    );
    return andThen(edit, (next) => setInstanceStatus(next, told));
  }

  async #start(machine: Whole<Machine>, provider: Whole<Provider>, signal: AbortSignal): Promise<InstanceInfo> {
    const { cache } = this.#term;
    const project = cache.get(kinds.project, keyOf({ project: "", name: machine.metadata.project }));
    // It may have waited long for its turn.
    if (project === undefined || cache.get(kinds.machine, keyOf(machine.metadata))?.metadata.deletingSince)
      throw new Error("it is no longer wanted");
    const { owner } = this.#providers.accountOf(provider);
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
