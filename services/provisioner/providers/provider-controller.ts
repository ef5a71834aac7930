import {
  conditionFalse,
  conditionTrue,
  isCurrent,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { DescribeResponse, Provider, ProviderStatus } from "../../../libs/api/index.js";
import { keyOf, kinds, referenceTo, specChanged, type Whole } from "../../../libs/api/kinds.js";
import { count, listSome } from "../../../libs/base/text.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import type { TaskProgress } from "../../../libs/controller/background.js";
import { Background } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import type { Providers } from "./providers.js";

const DESCRIBE_EVERY_MS = 60_000;
/** A batch of machines is placed in zones that the provider reported at most this long ago. */
const FRESH_FOR_MS = 2_000;
const DEFAULT_DESCRIBE_TIMEOUT_MS = 30_000;
/** This bounds the whole background task, so it is as long as the longest `describeTimeoutMs` of a driver. */
const TASK_TIMEOUT_MS = 1_800_000;

/** Keeps the zones and resource kinds in each Provider's status up to date. */
export interface Offers {
  /** Returns true if the Provider was described a moment ago. Otherwise it has the Provider described again. */
  ensureFresh(providerKey: string): boolean;
  /** Calls the listener each time that a Provider has been described, and its status stored. */
  onDescribed(listener: (providerKey: string) => void): void;
  run(): Promise<void>;
}

/** What a provider offers, and what would keep its instances from enrolling. */
type Offer = DescribeResponse &
  Readonly<{ generation: number; hubProblem: string | undefined; packageProblem: string | undefined }>;

type StatusChange = Readonly<{ ready: Verdict; fields: Partial<ProviderStatus> }>;

/** A Provider's own list of zones narrows those that the provider reports, or stands in for them if there are none. */
function usableZones(declared: string[], reported: string[]): string[] {
  if (reported.length === 0) return declared;
  if (declared.length === 0) return reported;
  return reported.filter((zone) => declared.includes(zone));
}

function statusFromOffer({ spec }: Whole<Provider>, offer: Offer): StatusChange {
  const zones = usableZones(spec.zones, offer.zones);
  if (zones.length === 0 && offer.zones.length > 0) {
    const message = `it offers the zones ${listSome(offer.zones)}, and none of its own; change zones`;
    return { ready: conditionFalse("Unavailable", message), fields: { zones } };
  }

  const fields = { zones: zones.toSorted(), resourceKinds: offer.resourceKinds };
  if (offer.hubProblem) return { ready: conditionFalse("HubUnreachable", offer.hubProblem), fields };
  if (offer.packageProblem) return { ready: conditionFalse("NoAgentPackage", offer.packageProblem), fields };
  const note = capabilitiesOf(spec).isSimulated ? "its instances are simulated" : "";
  return { ready: conditionTrue("Available", note), fields };
}

function statusFromProgress(provider: Whole<Provider>, progress: TaskProgress<Offer>): StatusChange {
  if (progress.state === "done") return statusFromOffer(provider, progress.value);
  if (progress.lastError !== undefined) return { ready: conditionFalse("Unavailable", progress.lastError), fields: {} };
  const message = "it is being asked what it offers; the first time can take a minute";
  return { ready: conditionFalse("Preparing", message), fields: {} };
}

async function fetchOffer(providers: Providers, provider: Whole<Provider>, signal: AbortSignal): Promise<Offer> {
  const timeoutMs = providers.driverOf(provider).describeTimeoutMs ?? DEFAULT_DESCRIBE_TIMEOUT_MS;
  const description = await withDeadline(signal, timeoutMs, async (deadline) => {
    const backend = await providers.open(provider);
    return backend.describe(deadline);
  });
  return {
    ...description,
    generation: provider.metadata.generation,
    hubProblem: await providers.findHubProblem(provider),
    packageProblem: await providers.findAgentPackageProblem(provider),
  };
}

/** Asks each Provider what it offers: when it changes, every minute, and before machines are placed. */
export function providerController(term: Term, providers: Providers): Offers {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const tasks = new Background<Offer>({
    name: "describe provider",
    width: 1,
    deadlineMs: TASK_TIMEOUT_MS,
    signal,
    wake,
  });
  const machinesOf = cache.index(kinds.machine, (machine) => [providerKeyOf(machine)]);
  const describedAtMs = new Map<string, number>();
  const listeners: ((key: string) => void)[] = [];

  function offerAgeMs(key: string): number {
    return performance.now() - (describedAtMs.get(key) ?? Number.NEGATIVE_INFINITY);
  }

  /** Returns a warning for each zone that the Provider no longer has, and that still holds machines. */
  function warnOfLostZones(provider: Whole<Provider>, zones: readonly string[]): NewEvent[] {
    const lostZones = provider.status.zones.filter((zone) => !zones.includes(zone));
    return lostZones.flatMap((zone) => {
      const stranded = machinesOf(keyOf(provider.metadata)).filter(({ status }) => status.zone === zone).length;
      if (stranded === 0) return [];
      const message = `the zone ${zone} is gone, and holds ${count(stranded, "machine")}; nothing new is placed there`;
      return { subject: referenceTo(kinds.provider, provider), reason: "ZoneGone", message, warning: true };
    });
  }

  async function storeStatus(provider: Whole<Provider>, { ready, fields }: StatusChange): Promise<void> {
    const conditions = withConditions(provider.status.conditions, { [READY]: ready }, new Date());
    const observedGeneration = provider.metadata.generation;
    await term.commit({
      writes: [updateStatus(kinds.provider, provider, { ...fields, conditions, observedGeneration })],
      events: warnOfLostZones(provider, fields.zones ?? provider.status.zones),
    });
  }

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) return undefined;
    await providers.driverOf(provider).applySettings?.(provider);
    const dueInMs = DESCRIBE_EVERY_MS - offerAgeMs(key);
    if (dueInMs > 0 && isCurrent(provider)) return { afterMs: dueInMs };

    const progress = tasks.advance(key, (deadline) => fetchOffer(providers, provider, deadline), { queues: [] });
    return applyProgress(provider, progress);
  }

  async function applyProgress(provider: Whole<Provider>, progress: TaskProgress<Offer>): Promise<Requeue> {
    const key = keyOf(provider.metadata);
    // The Provider has been edited while it was being described, so it is described again.
    if (progress.state === "done" && progress.value.generation !== provider.metadata.generation) {
      tasks.forget(key);
      return { afterMs: 0 };
    }
    if (progress.state === "running" && isCurrent(provider)) return undefined;

    await storeStatus(provider, statusFromProgress(provider, progress));
    if (progress.state === "failed") return { afterMs: progress.retryInMs };
    if (progress.state !== "done") return undefined;

    tasks.forget(key);
    // An edit that came while the status was being stored has not been described, and has woken the key already.
    const latest = cache.get(kinds.provider, key);
    if (latest === undefined || !isCurrent(latest)) return undefined;

    describedAtMs.set(key, performance.now());
    for (const listener of listeners) listener(key);
    return { afterMs: DESCRIBE_EVERY_MS };
  }

  const controller = new Controller({ name: "provider", log, reconcile });
  cache.onChange(kinds.provider, (provider, before, removed) => {
    const key = keyOf(provider.metadata);
    if (removed || specChanged(provider, before)) {
      describedAtMs.delete(key);
      tasks.forget(key);
    }
    wake(key);
  });

  return {
    ensureFresh(key): boolean {
      if (offerAgeMs(key) < FRESH_FOR_MS) return true;
      describedAtMs.delete(key);
      wake(key);
      return false;
    },
    onDescribed(listener): void {
      listeners.push(listener);
    },
    async run(): Promise<void> {
      await controller.run(signal);
      await tasks.drained();
    },
  };
}
