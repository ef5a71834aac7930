import type { Verdict } from "../../../libs/api/conditions.js";
import { conditionFalse } from "../../../libs/api/conditions.js";
import { Harvest, type Machine, type Provider, type Subnet } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { knownReason } from "../../../libs/api/reasons.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { statusReport } from "../../../libs/model/machine/records.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { updateStatus, type Write } from "../../../libs/store/writes.js";
import { editStatus, type MachineEdit, type MachineEvent } from "../edits/edit.js";
import { networkNode } from "../graph/plan-resources.js";
import { spacesOf } from "../placement/spaces.js";
import type { Providers } from "../providers/providers.js";
import type { NextAction } from "./next-action.js";
import { failureOf, ProviderCalls } from "./provider-calls.js";

const MAX_FORCE_GRACE_MS = 60_000;

/** Whether the machine has parted from its instance, which has been either destroyed or kept. */
export function isReleased({ status }: Whole<Machine>): boolean {
  return status.releasing && status.instance?.value === INSTANCE.released;
}

/** Whether the instance is to outlive its machine. This applies only to a removal: a retry destroys the instance. */
export function keepsInstance({ metadata, status }: Whole<Machine>, provider: Whole<Provider> | undefined): boolean {
  if (metadata.deletingSince === undefined || status.instanceId === "") return false;
  const harvest = provider?.spec.harvest;
  return status.removal?.keepInstance === true || harvest === Harvest.NONE || harvest === Harvest.UNKNOWN;
}

/** Records that the machine has parted from its instance, and that its volumes are detached. */
export function markReleased(
  machine: Whole<Machine>,
  event?: MachineEvent,
  others: readonly Write[] = [],
): MachineEdit {
  const volumes = Object.entries(machine.status.volumes).map(([name, { id }]) => [name, { id, state: "detached" }]);
  const change = {
    releasing: true,
    instance: statusReport(INSTANCE.released),
    failure: undefined,
    volumes: Object.fromEntries(volumes),
  };
  return editStatus(machine, change, event, others);
}

/** A machine that is still pending has nothing at the provider, so it is released without a call. */
function beginRelease(machine: Whole<Machine>): MachineEdit {
  const { status } = machine;
  const wasNeverTried = status.instanceId === "" && status.instance?.value === INSTANCE.pending;
  if (wasNeverTried) return markReleased(machine);
  return editStatus(machine, { releasing: true, instance: statusReport(INSTANCE.releasing) });
}

/** A container is destroyed by the agent on its host, which then reports it as released. */
function waitForHostAgent({ spec, status }: Whole<Machine>): Verdict {
  const cause = status.instance?.message ? `: ${status.instance.message}` : "";
  return conditionFalse("WaitingForHost", `waiting for the agent on ${spec.container?.host} to destroy it${cause}`);
}

/** Parts machines from their instances, for a removal or before a retry. */
export class Releaser {
  readonly calls: ProviderCalls<void>;
  readonly #providers: Providers;
  /** When this process began to release each dying machine, by the machine's key. */
  readonly #firstTries = new Map<string, Readonly<{ uid: string; atMs: number }>>();
  readonly #subnetsIn: (project: string) => Whole<Subnet>[];

  constructor(term: Term, providers: Providers, wake: (key: string) => void) {
    this.calls = new ProviderCalls("destroy instance", term, wake);
    this.#providers = providers;
    this.#subnetsIn = term.cache.index(kinds.subnet, byProject);
  }

  /**
   * Starts the clock for a dying machine unless it is running, and returns when a forced removal gives up on the
   * instance. Time in which oakum was down, or the machine was being drained, does not use up the grace period.
   */
  startGracePeriod({ metadata, status }: Whole<Machine>): number {
    const key = keyOf(metadata);
    const earlier = this.#firstTries.get(key);
    const firstTry = earlier?.uid === metadata.uid ? earlier : { uid: metadata.uid, atMs: Date.now() };
    this.#firstTries.set(key, firstTry);

    const forceAtMs = status.removal?.forceAt?.getTime();
    if (forceAtMs === undefined) return Number.POSITIVE_INFINITY;
    const graceMs = Math.min(MAX_FORCE_GRACE_MS, forceAtMs - Number(metadata.deletingSince));
    return Math.max(forceAtMs, firstTry.atMs + graceMs);
  }

  forget(key: string): void {
    this.#firstTries.delete(key);
  }

  /**
   * Takes the next step of a release. The caller must make sure that no start is in flight, because that could make the
   * instance just after the provider found none to destroy.
   */
  next(machine: Whole<Machine>, provider: Whole<Provider> | undefined): NextAction {
    // Keeping an existing host takes a call, which ends the machine's hold on that host.
    const needsNoCall = keepsInstance(machine, provider) && !capabilitiesOf(provider?.spec).usesExistingHosts;
    if (needsNoCall) return { edit: this.#keepInstance(machine, provider) };
    if (!machine.status.releasing) return { edit: beginRelease(machine) };
    if (provider === undefined) return { waiting: waitForHostAgent(machine) };
    return this.#callProvider(machine, provider);
  }

  #callProvider(machine: Whole<Machine>, provider: Whole<Provider>): NextAction {
    const { uid } = machine.metadata;
    const progress = this.calls.advance(machine, provider, async (signal) => {
      const backend = await this.#providers.open(provider);
      if (keepsInstance(machine, provider)) await backend.keep?.(uid);
      else await backend.stop(uid, signal);
    });
    if (progress.state === "done") return { edit: markReleased(machine) };

    const { usesExistingHosts } = capabilitiesOf(provider.spec);
    const activity = usesExistingHosts ? "undoing what oakum did on its host" : "destroying its instance";
    if (progress.lastError === undefined) return { waiting: conditionFalse("Deleting", activity) };

    const failure = { ...failureOf(progress.cause, "DeleteError"), terminal: false };
    // A backend that does not tell its calls apart reports every such error as a CreateError.
    if (failure.reason === "CreateError") failure.reason = "DeleteError";
    return {
      edit: editStatus(machine, { failure }, { ...failure, warning: true }),
      waiting: conditionFalse(knownReason(failure.reason), `${activity} fails, and is tried again: ${failure.message}`),
      afterMs: progress.state === "failed" ? progress.retryInMs : undefined,
    };
  }

  /** The Provider records the instance. A sweep would otherwise take it for unknown, and its resources for unused. */
  #keepInstance(machine: Whole<Machine>, provider: Whole<Provider> | undefined): MachineEdit {
    const { metadata, spec, status } = machine;
    const event = { reason: "InstanceKept", message: `the instance ${status.instanceId} stays as it is` };
    if (provider === undefined) return markReleased(machine, event);

    const owner = this.#providers.ownerOf(provider);
    const networkIds = this.#subnetsIn(metadata.project)
      .filter((subnet) => subnet.spec.provider === spec.provider && spacesOf(spec).includes(subnet.spec.space))
      .flatMap((subnet) => networkNode(owner, subnet)?.id ?? []);
    const volumeIds = Object.values(status.volumes).map(({ id }) => id);
    const resources = [...networkIds, ...status.instanceProfiles, ...volumeIds];
    const kept = { machineUid: metadata.uid, instanceId: status.instanceId, resources };
    const keptInstances = [...provider.status.keptInstances, kept];
    return markReleased(machine, event, [updateStatus(kinds.provider, provider, { keptInstances })]);
  }
}
