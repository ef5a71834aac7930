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
import { type Edit, editStatus, type MachineEvent } from "../edits/edit.js";
import { networkNode } from "../graph/plan-resources.js";
import { spacesOf } from "../placement/spaces.js";
import type { Providers } from "../providers/providers.js";
import { failureOf, ProviderCalls } from "./provider-calls.js";
import type { Move } from "./starter.js";

const MAX_FORCE_GRACE_MS = 60_000;

export const isReleased = ({ status }: Whole<Machine>): boolean =>
  status.releasing && status.instance?.value === INSTANCE.released;

/** A retry always destroys the failed instance. */
export function keepsInstance({ metadata, status }: Whole<Machine>, provider: Whole<Provider> | undefined): boolean {
  const isSpared = provider?.spec.harvest === Harvest.NONE || provider?.spec.harvest === Harvest.UNKNOWN;
  return (
    metadata.deletingSince !== undefined &&
    status.instanceId !== "" &&
    (status.removal?.keepInstance === true || isSpared)
  );
}

export function noteReleased(machine: Whole<Machine>, event?: MachineEvent, others: readonly Write[] = []): Edit {
  const volumes = Object.entries(machine.status.volumes).map(([name, { id }]) => [name, { id, state: "detached" }]);
  const change = {
    releasing: true,
    instance: statusReport(INSTANCE.released),
    failure: undefined,
    volumes: Object.fromEntries(volumes),
  };
  return editStatus(machine, change, event, others);
}

/** Parts machines from their instances. */
export class Releaser {
  readonly calls: ProviderCalls<void>;
  readonly #providers: Providers;
  /** When this process began to release each dying machine, by its key. */
  readonly #firstTries = new Map<string, Readonly<{ uid: string; atMs: number }>>();
  readonly #subnetsIn: (project: string) => Whole<Subnet>[];

  constructor(term: Term, providers: Providers, wake: (key: string) => void) {
    this.calls = new ProviderCalls("destroy instance", term, wake);
    this.#providers = providers;
    this.#subnetsIn = term.cache.index(kinds.subnet, byProject);
  }

  /** When a forced removal gives up. Time in which oakum was down, or the machine was being drained, does not count. */
  givesUpAtMs({ metadata, status }: Whole<Machine>): number {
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

  /** No start may be in flight: it could make the instance just after it was found missing. */
  next(machine: Whole<Machine>, provider: Whole<Provider> | undefined): Move {
    const { metadata, spec, status } = machine;
    const keeps = keepsInstance(machine, provider);
    const { usesExistingHosts } = capabilitiesOf(provider?.spec);
    if (keeps && !usesExistingHosts) return { edit: this.#keep(machine, provider) };
    if (!status.releasing) {
      const wasNeverTried = status.instanceId === "" && status.instance?.value === INSTANCE.pending;
      return {
        edit: wasNeverTried
          ? noteReleased(machine)
          : editStatus(machine, { releasing: true, instance: statusReport(INSTANCE.releasing) }),
      };
    }
    if (provider === undefined) {
      const cause = status.instance?.message ? `: ${status.instance.message}` : "";
      return {
        waiting: conditionFalse(
          "WaitingForHost",
          `waiting for the agent on ${spec.container?.host} to destroy it${cause}`,
        ),
      };
    }
    const progress = this.calls.advance(machine, provider, async (signal) => {
      const backend = await this.#providers.open(provider);
      await (keeps ? backend.keep?.(metadata.uid) : backend.stop(metadata.uid, signal));
    });
    if (progress.state === "done") return { edit: noteReleased(machine) };
    const doing = usesExistingHosts ? "undoing what oakum did on its host" : "destroying its instance";
    if (progress.lastError === undefined) return { waiting: conditionFalse("Deleting", doing) };
    const failure = { ...failureOf(progress.cause, "DeleteError"), terminal: false };
    if (failure.reason === "CreateError") failure.reason = "DeleteError";
    return {
      edit: editStatus(machine, { failure }, { ...failure, warning: true }),
      waiting: conditionFalse(knownReason(failure.reason), `${doing} fails, and is tried again: ${failure.message}`),
      afterMs: progress.state === "failed" ? progress.retryInMs : undefined,
    };
  }

  /** Noted with the Provider, or it would look unknown, and its resources unplanned. */
  #keep(machine: Whole<Machine>, provider: Whole<Provider> | undefined): Edit {
    const { metadata, spec, status } = machine;
    const event = { reason: "InstanceKept", message: `the instance ${status.instanceId} stays as it is` };
    if (provider === undefined) return noteReleased(machine, event);
    const owner = this.#providers.ownerOf(provider);
    const networks = this.#subnetsIn(metadata.project)
      .filter((subnet) => subnet.spec.provider === spec.provider && spacesOf(spec).includes(subnet.spec.space))
      .flatMap((subnet) => networkNode(owner, subnet)?.id ?? []);
    const resources = [...networks, ...status.instanceProfiles, ...Object.values(status.volumes).map(({ id }) => id)];
    const keptInstances = [
      ...provider.status.keptInstances,
      { machineUid: metadata.uid, instanceId: status.instanceId, resources },
    ];
    return noteReleased(machine, event, [updateStatus(kinds.provider, provider, { keptInstances })]);
  }
}
