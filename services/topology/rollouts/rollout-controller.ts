import { isCurrent } from "../../../libs/api/conditions.js";
import { type AnyResource, keyOf, kinds } from "../../../libs/api/kinds.js";
import { mapByName } from "../../../libs/base/order.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { isUnfinished } from "../../../libs/model/rollout/phases.js";
import type { Store } from "../../../libs/store/store.js";
import { updateStatus, type Write } from "../../../libs/store/writes.js";
import { admitMoves } from "./admit-moves.js";
import { eventsOf } from "./events.js";
import type { ProjectSnapshot } from "./fleet.js";
import { planRollout } from "./plan-rollout.js";
import { reportRollout } from "./report.js";

/** Windows go by the wall clock. Timers do not notice when that clock is set, so no sleep is longer than this. */
const MAX_SLEEP_MS = 60_000;
/** A timer can fire a little early, so the controller wakes this much after the time that the plan asks for. */
const TIMER_SLACK_MS = 5;

/** Sets up the controller of Rollouts. Returns a function that runs it, to be called once the cache is loaded. */
export function rolloutController(term: Term, store: Store): () => Promise<void> {
  const { cache } = term;
  const clustersIn = cache.index(kinds.cluster, byProject);
  const rolloutsIn = cache.index(kinds.rollout, byProject);
  const machinesOf = cache.index(kinds.machine, byCluster);
  let watchedSinceMs = 0;

  async function reconcile(key: string): Promise<Requeue> {
    const rollout = cache.get(kinds.rollout, key);
    if (rollout === undefined) return undefined;
    const { project } = rollout.metadata;
    const fleet: ProjectSnapshot = {
      clusters: mapByName(clustersIn(project)),
      rollouts: rolloutsIn(project),
      machinesOf: (name) => machinesOf(keyOf({ project, name })),
      nowMs: Date.now(),
      watchedSinceMs,
    };

    let plan = planRollout(rollout, fleet);
    const writes: Write[] = [];
    if (plan.moves.length > 0) {
      const { edits, checks, refusals } = await admitMoves({ ...rollout, status: plan.status }, plan.moves, store);
      if (refusals.size > 0) plan = planRollout(rollout, fleet, refusals);
      else writes.push(...edits, ...checks);
    }

    // This write checks the rollout's revision, so no wave can start after a request to pause has been answered.
    writes.push(updateStatus(kinds.rollout, rollout, reportRollout(rollout, plan, fleet.nowMs)));
    await term.commit({ writes, events: eventsOf(rollout, plan) });
    if (!Number.isFinite(plan.wakeAtMs)) return undefined;
    return { afterMs: Math.min(MAX_SLEEP_MS, plan.wakeAtMs - Date.now() + TIMER_SLACK_MS) };
  }

  // There is one worker, so that each rollout sees which clusters the others have taken.
  const controller = new Controller({ name: "rollout", log: term.log, reconcile, workers: 1 });
  const wakeProject = ({ metadata }: AnyResource): void => {
    for (const rollout of rolloutsIn(metadata.project))
      if (isUnfinished(rollout.status) || !isCurrent(rollout)) controller.wake(keyOf(rollout.metadata));
  };
  cache.onChange(kinds.rollout, wakeProject);
  cache.onChange(kinds.cluster, wakeProject);
  cache.onChange(kinds.machine, (machine) => {
    if (machine.status.failure?.terminal) wakeProject(machine);
  });
  return () => {
    watchedSinceMs = Date.now();
    return controller.run(term.signal);
  };
}
