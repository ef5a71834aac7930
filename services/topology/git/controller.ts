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
import { Run } from "./run.js";

/** When one of these becomes Ready, stops being so or goes, the current file is out of date, or more can be pruned. */
export const FOLLOWED_KINDS: readonly Kind[] = [
  kinds.cluster,
  kinds.hostProfile,
  kinds.provider,
  kinds.machine,
  kinds.rollout,
];

/** Runs each source at the start, at its interval and on request. Whatever asks during a run gets one further run. */
export function gitController(context: ServiceContext, term: Term): () => Promise<void> {
  const { cache, log, signal } = term;
  const wake = (key: string): void => controller.wake(key);
  const runs = new Background<void>({ name: "run git source", width: 16, deadlineMs: 900_000, signal, wake });
  /** A source with no entry is due. */
  const dueAtMs = new Map<string, number>();
  const recorded = new Set<string>();

  async function forgetClones(): Promise<void> {
    const uids = new Set(cache.all(kinds.gitSource).map(({ metadata }) => metadata.uid));
    for (const uid of (await namesIn(clonesFolder(context))).filter((name) => !uids.has(name)))
      await rm(join(clonesFolder(context), uid), { recursive: true, force: true });
  }

  async function reconcile(key: string): Promise<Requeue> {
    if (runs.isRunning(key)) return undefined;
    const source = cache.get(kinds.gitSource, key);
    if (source === undefined || recorded.delete(key)) runs.forget(key);
    if (source === undefined) return void (dueAtMs.delete(key) && (await forgetClones()));
    const afterMs = (dueAtMs.get(key) ?? 0) - performance.now();
    if (afterMs > 0 && isCurrent(source) && source.status.requests <= source.status.answered)
      return { afterMs: afterMs + 1 };
    const progress = runs.advance(key, async (deadline) => {
      dueAtMs.set(key, performance.now() + durationMs(source.spec.interval));
      await new Run(context, term, source).carryOut(deadline);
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
      if (source === undefined || !(removed || (before && isReady(resource) !== isReady(before)))) return;
      if (dueAtMs.has(keyOf(source))) dueAtMs.set(keyOf(source), 0);
      wake(keyOf(source));
    });
  }
  return () => controller.run(signal).then(() => runs.drained());
}
