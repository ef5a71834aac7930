import { fails, holds, isReady, READY, type Verdict, withConditions } from "../../../libs/api/conditions.js";
import { keyOf, kinds } from "../../../libs/api/kinds.js";
import type { Registry } from "../../../libs/base/registry.js";
import { Background, type Progress } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { updateStatus } from "../../../libs/store/writes.js";
import type { ProviderDriver } from "./driver.js";

function verdictOf(progress: Progress<void>, driver: ProviderDriver): Verdict {
  if (progress.state === "done") return holds("Available", driver.simulated ? "its instances are simulated" : "");
  if (progress.lastError !== undefined) return fails("Unavailable", progress.lastError);
  return fails("Preparing", "preparing what its instances start from; the first time can take a minute");
}

/** Prepares each Provider once for each generation. Machines wait for its Ready condition. */
export function providerController(term: Term, drivers: Registry<ProviderDriver>): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const preparations = new Background<void>({
    name: "prepare provider",
    width: 8,
    deadlineMs: 1_800_000,
    signal,
    wake,
  });

  async function reconcile(key: string): Promise<Requeue> {
    const provider = cache.get(kinds.provider, key);
    if (provider === undefined) preparations.forget(key);
    if (provider === undefined) return undefined;
    const driver = drivers.get(provider.spec.type);
    await driver.follow?.(provider);
    if (isReady(provider)) return undefined;
    const progress = preparations.advance(key, (deadline) => driver.prepare(deadline));
    const conditions = withConditions(provider.status.conditions, { [READY]: verdictOf(progress, driver) }, new Date());
    const observedGeneration = provider.metadata.generation;
    await term.commit({ writes: [updateStatus(kinds.provider, provider, { conditions, observedGeneration })] });
    if (progress.state === "done") preparations.forget(key);
    return progress.state === "failed" ? { afterMs: progress.retryInMs } : undefined;
  }

  const controller = new Controller({ name: "provider", log, reconcile });
  cache.onChange(kinds.provider, ({ metadata }) => wake(keyOf(metadata)));
  return () => controller.run(signal).then(() => preparations.drained());
}
