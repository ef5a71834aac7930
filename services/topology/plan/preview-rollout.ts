import { Change, type Cluster, type Rollout, RolloutClusterState, RolloutPhase } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupBy, mapByName } from "../../../libs/base/order.js";
import { formatTime, listSome } from "../../../libs/base/text.js";
import { openingOf } from "../../../libs/model/profile/window.js";
import { isAdvancing } from "../../../libs/model/rollout/phases.js";
import { describeMove } from "../../../libs/model/rollout/targets.js";
import type { Stored } from "../../../libs/model/rules/world.js";
import { admitMoves } from "../rollouts/admit-moves.js";
import { isPassedOver, type LineUp, lineUp } from "../rollouts/line-up.js";
import { describeObstacle } from "../rollouts/obstacles.js";
import { statusAfterEdit } from "../rollouts/take-edit.js";
import type { World } from "./world.js";

export type RolloutPreviewItem = Readonly<{ change: Change; cluster: Whole<Cluster> }> | Readonly<{ warning: string }>;

const listNames = (records: readonly Readonly<{ name: string }>[]): string => listSome(records.map(({ name }) => name));

/** Says what would delay the rollout, and which clusters it would skip or put off. */
function remarksOn({ spec, status }: Whole<Rollout>, { records, waves }: LineUp, nowMs: number): string[] {
  const remarks: string[] = [];
  if (status.phase !== RolloutPhase.RUNNING) remarks.push("no wave starts until it is resumed");
  const opensAtMs = spec.window && waves.length > 0 ? openingOf(spec.window, nowMs).fromMs : 0;
  if (opensAtMs > nowMs) remarks.push(`its window next opens at ${formatTime(opensAtMs)}`);

  const skipped = records.filter(({ state }) => state === RolloutClusterState.SKIPPED);
  for (const [why, alike] of groupBy(skipped, ({ message }) => message))
    remarks.push(`skips ${listNames(alike)}: ${why}`);

  const passedOver = waves.flat().filter(isPassedOver);
  for (const [why, alike] of groupBy(passedOver, ({ obstacle }) => (obstacle ? describeObstacle(obstacle) : ""))) {
    const names = listNames(alike.map(({ record }) => record));
    remarks.push(`leaves ${names} for later: it ${why}`);
  }
  return remarks;
}

/**
 * Makes a rollout's remaining edits in a World, wave by wave, and yields each edit so that the caller can dry-run it.
 * `standing` holds the clusters as they were before any dry run.
 */
export async function* previewRollout(
  declared: Whole<Rollout>,
  standing: readonly Whole<Cluster>[],
  world: World,
  store: Stored,
): AsyncGenerator<RolloutPreviewItem> {
  const rollout = { ...declared, status: statusAfterEdit(declared) };
  const remark = (text: string): RolloutPreviewItem => ({ warning: `Rollout ${rollout.metadata.name}: ${text}` });
  if (!isAdvancing(rollout.status)) {
    yield remark("it has ended, and this edit does not start it again");
    return;
  }

  const inWorld = (cluster: Whole<Cluster>): Whole<Cluster> =>
    world.table(kinds.cluster).get(cluster.metadata.name) ?? cluster;
  const stored: Stored = {
    get: async (kind, project, name) => world.table(kind).get(name) ?? store.get(kind, project, name),
    all: async (kind) => world.all(kind),
  };
  const nowMs = Date.now();
  // An earlier rollout of the same plan has already changed the specs.
  const clusters = mapByName(standing.map((cluster) => ({ ...cluster, spec: inWorld(cluster).spec })));
  const lined = lineUp(rollout, {
    clusters,
    rollouts: world.all(kinds.rollout),
    machinesOf: () => [],
    nowMs,
    watchedSinceMs: 0,
  });
  yield* remarksOn(rollout, lined, nowMs).map(remark);

  for (const wave of lined.waves) {
    const moves = wave.map((move) => ({ ...move, cluster: inWorld(move.cluster) }));
    const { edits, refusals } = await admitMoves(rollout, moves, stored);
    for (const [at, { cluster, values, record }] of moves.entries()) {
      const refusal = refusals.get(record.name);
      const edited = edits[at]?.resource;
      const detail = describeMove(cluster.spec, values);
      if (refusal)
        yield remark(`would stop before wave ${record.wave}, as the edit of ${record.name} is refused: ${refusal}`);
      if (refusal || !edited || !detail) continue;
      world.put(kinds.cluster, edited);
      const { project, name } = cluster.metadata;
      const change = Change.fromPartial({
        action: "update",
        kind: kinds.cluster.name,
        project,
        name,
        detail,
        stage: record.wave,
      });
      yield { change, cluster: edited };
    }
  }
}
