import { rm } from "node:fs/promises";
import { join } from "node:path";
import { isCurrent, isReady } from "../../../libs/api/conditions.js";
import { type Kind, keyOf, kinds } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";
import { namesIn } from "../../../libs/base/files.js";
import { Background } from "../../../libs/controller/background.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { clonesFolder } from "./repository.js";
import { SyncRun } from "./run.js";

/**
 * A source runs again when one of its resources of these kinds changes readiness or is removed. Its current file is
 * then out of date, and it may be able to prune more.
 */
export const FOLLOWED_KINDS: readonly Kind[] = [
  kinds.cluster,
  kinds.hostProfile,
  kinds.provider,
  kinds.machine,
  kinds.rollout,
];

const MAX_CONCURRENT_RUNS = 16;
const RUN_TIMEOUT_MS = 900_000;

/** Runs each source at start-up, at its interval and on request. Requests during a run lead to one further run. */
export function gitController(context: ServiceContext, term: Term): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const runs = new Background<void>({
    name: "run git source",
    width: MAX_CONCURRENT_RUNS,
    deadlineMs: RUN_TIMEOUT_MS,
    signal,
    wake,
  });
  /** When each source's next run is due. A source with no entry is due now. */
  const dueAtMs = new Map<string, number>();
  /** The sources whose last run has ended and has stored its status. */
  const recorded = new Set<string>();

  async function removeUnusedClones(): Promise<void> {
    const uids = new Set(cache.all(kinds.gitSource).map(({ metadata }) => metadata.uid));
    for (const uid of (await namesIn(clonesFolder(context))).filter((name) => !uids.has(name)))
      await rm(join(clonesFolder(context), uid), { recursive: true, force: true });
  }

  async function reconcile(key: string): Promise<Requeue> {
    if (runs.isRunning(key)) return undefined;
    const source = cache.get(kinds.gitSource, key);
    if (source === undefined) {
      runs.forget(key);
      const hasRun = dueAtMs.delete(key);
      if (hasRun) await removeUnusedClones();
      return undefined;
    }
    if (recorded.has(key)) {
      recorded.delete(key);
      runs.forget(key);
    }

    const afterMs = (dueAtMs.get(key) ?? 0) - performance.now();
    const isRequested = source.status.requests > source.status.answered;
    if (afterMs > 0 && isCurrent(source) && !isRequested) return { afterMs: afterMs + 1 };

    const progress = runs.advance(key, async (deadline) => {
      dueAtMs.set(key, performance.now() + durationMs(source.spec.interval));
      await new SyncRun(context, term, source).run(deadline);
      recorded.add(key);
    });
    if (progress.state !== "failed") return undefined;
    log.warn({ source: key, error: progress.lastError }, "cannot record a run of a GitSource");
    return { afterMs: progress.retryInMs };
  }

  const controller = new Controller({ name: "git source", log, reconcile });
  cache.onChange(kinds.gitSource, ({ metadata }) => wake(keyOf(metadata)));
  for (const kind of FOLLOWED_KINDS) {
    cache.onChange(kind, (resource, before, removed) => {
      const { source } = resource.metadata;
      const readinessChanged = before !== undefined && isReady(resource) !== isReady(before);
      if (source === undefined || !(removed || readinessChanged)) return;
      if (dueAtMs.has(keyOf(source))) dueAtMs.set(keyOf(source), 0);
      wake(keyOf(source));
    });
  }
  return () => controller.run(signal).then(() => runs.drained());
}
