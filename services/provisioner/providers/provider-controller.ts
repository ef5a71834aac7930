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
import { Background } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import type { Providers } from "./providers.js";

const READ_EVERY_MS = 60_000;
/** A batch of machines is placed by zones that were read at most this long ago. */
const FRESH_FOR_MS = 2_000;
/** The local provider builds its Debian root in this call. */
const LOCAL_DEADLINE_MS = 1_800_000;

export interface Offers {
  /** If not, they are read again. */
  areFresh(providerKey: string): boolean;
  onRead(listener: (providerKey: string) => void): void;
  run(): Promise<void>;
}

type Reading = DescribeResponse &
  Readonly<{ generation: number; hubObstacle: string | undefined; packageProblem: string | undefined }>;

function statusFrom(
  { spec }: Whole<Provider>,
  { zones: reported, resourceKinds, hubObstacle, packageProblem }: Reading,
  simulated: boolean,
): [Verdict, Partial<ProviderStatus>] {
  const zones =
    reported.length === 0
      ? spec.zones
      : reported.filter((zone) => spec.zones.length === 0 || spec.zones.includes(zone));
  if (zones.length === 0 && reported.length > 0)
    return [
      conditionFalse("Unavailable", `it offers the zones ${listSome(reported)}, and none of its own; change zones`),
      { zones },
    ];
  const offer = { zones: zones.toSorted(), resourceKinds };
  if (hubObstacle) return [conditionFalse("HubUnreachable", hubObstacle), offer];
  if (packageProblem) return [conditionFalse("NoAgentPackage", packageProblem), offer];
  return [conditionTrue("Available", simulated ? "its instances are simulated" : ""), offer];
}

/** Asks each Provider what it offers: when it changes, every minute, and before machines are placed. */
export function providerController(term: Term, providers: Providers): Offers {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const readings = new Background<Reading>({
    name: "describe provider",
    width: 1,
    deadlineMs: LOCAL_DEADLINE_MS,
    signal,
    wake,
  });
  const machinesOf = cache.index(kinds.machine, (machine) => [providerKeyOf(machine)]);
  const readAtMs = new Map<string, number>();
  const listeners: ((key: string) => void)[] = [];
  const ageOf = (key: string): number => performance.now() - (readAtMs.get(key) ?? Number.NEGATIVE_INFINITY);

  function vanished(provider: Whole<Provider>, zones: readonly string[]): NewEvent[] {
    return provider.status.zones
      .filter((zone) => !zones.includes(zone))
      .flatMap((zone) => {
        const stranded = machinesOf(keyOf(provider.metadata)).filter(({ status }) => status.zone === zone).length;
        const message = `the zone ${zone} is gone, and holds ${count(stranded, "machine")}; nothing new is placed there`;
        return stranded > 0
          ? { subject: referenceTo(kinds.provider, provider), reason: "ZoneGone", message, warning: true }
          : [];
      });
  }

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) return undefined;
    const driver = providers.drivers.get(provider.spec.type);
    const { generation } = provider.metadata;
    await driver.follow?.(provider);
    if (ageOf(key) < READ_EVERY_MS && isCurrent(provider)) return { afterMs: READ_EVERY_MS - ageOf(key) };
    const read = async (outer: AbortSignal): Promise<Reading> => ({
      ...(await withDeadline(outer, provider.spec.type === "local" ? LOCAL_DEADLINE_MS : 30_000, async (deadline) =>
        (await providers.open(provider)).describe(deadline),
      )),
      generation,
      hubObstacle: await providers.whyHubIsUnreachable(provider),
      packageProblem: await providers.whyGuestsGetNoAgent(provider),
    });
    const progress = readings.advance(key, read, { queues: [] });
    if (progress.state === "done" && progress.value.generation !== generation) {
      readings.forget(key);
      return { afterMs: 0 };
    }
    if (progress.state === "running" && isCurrent(provider)) return undefined;
    const [verdict, change] =
      progress.state === "done"
        ? statusFrom(provider, progress.value, driver.simulated)
        : [
            progress.lastError === undefined
              ? conditionFalse("Preparing", "it is being asked what it offers; the first time can take a minute")
              : conditionFalse("Unavailable", progress.lastError),
            {},
          ];
    const conditions = withConditions(provider.status.conditions, { [READY]: verdict }, new Date());
    await term.commit({
      writes: [updateStatus(kinds.provider, provider, { ...change, conditions, observedGeneration: generation })],
      events: vanished(provider, change.zones ?? provider.status.zones),
    });
    if (progress.state !== "done") return progress.state === "failed" ? { afterMs: progress.retryInMs } : undefined;
    readings.forget(key);
    readAtMs.set(key, performance.now());
    for (const listener of listeners) listener(key);
    return { afterMs: READ_EVERY_MS };
  }

  const controller = new Controller({ name: "provider", log, reconcile });
  cache.onChange(kinds.provider, (provider, before, removed) => {
    const key = keyOf(provider.metadata);
    if (removed || specChanged(provider, before)) {
      readAtMs.delete(key);
      readings.forget(key);
    }
    wake(key);
  });
  return {
    areFresh(key): boolean {
      if (ageOf(key) < FRESH_FOR_MS) return true;
      readAtMs.delete(key);
      wake(key);
      return false;
    },
    onRead: (listener) => void listeners.push(listener),
    run: () => controller.run(signal).then(() => readings.drained()),
  };
}
