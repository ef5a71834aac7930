import { type Rollout, RolloutAction, RolloutClusterState } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { describeTarget } from "../../../libs/model/rollout/targets.js";
import { withServer } from "../../client/connect.js";
import { getOne } from "../../client/resources.js";
import { waitForConverged } from "../../client/wait.js";
import { stateOf } from "../../output/columns.js";
import { printData } from "../../output/formats.js";
import { qualifiedName } from "../../output/names.js";
import { print, printLines, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { RolloutOptions, UndoRolloutOptions, WaitingRolloutOptions } from "./command.js";

const STATE_NAMES = new Map(Object.entries(RolloutClusterState).map(([name, state]) => [state, name.toLowerCase()]));

function headline(rollout: Whole<Rollout>): string {
  return `Rollout ${qualifiedName(rollout.metadata)} to ${describeTarget(rollout.spec)}: ${stateOf(rollout)}`;
}

function describeRollout(rollout: Whole<Rollout>): string[] {
  const { clusters, waits } = rollout.status;
  const remedies = waits.filter((wait) => wait.release).map((wait) => `To go on: ${wait.release}`);
  const lines = [headline(rollout), ...remedies];
  if (clusters.length === 0) return lines;

  const rows = clusters.map(({ wave, name, state, message }) => [
    String(wave || "-"),
    name,
    STATE_NAMES.get(state) ?? "",
    message,
  ]);
  return [...lines, "", ...table([["WAVE", "CLUSTER", "STATE", "DETAIL"], ...rows])];
}

/** Waits until a Rollout ends or stops, and resolves to its state then. */
async function waitForRollout(system: SystemApi, rollout: Whole<Rollout>, timeoutMs: number): Promise<Whole<Rollout>> {
  await waitForConverged(system, [{ kind: kinds.rollout, resource: rollout }], { timeoutMs });
  return getOne(system, kinds.rollout, rollout.metadata.project, rollout.metadata.name);
}

/** `options` has `wait` and `allowDestroy` only for the commands that offer them. */
function steerRollout(
  commandName: string,
  action: RolloutAction,
  name: string,
  options: RolloutOptions & Partial<UndoRolloutOptions>,
): Promise<void> {
  const { project, allowDestroy, wait, timeout, output } = options;
  return withServer(commandName, async ({ system, topology }) => {
    let rollout = kinds.rollout.complete(await topology.steerRollout({ project, name, action, allowDestroy }));
    if (wait && timeout !== undefined) rollout = await waitForRollout(system, rollout, timeout);

    if (output) printData(printResource({ kind: kinds.rollout, resource: rollout }), output);
    else print(headline(rollout));
  });
}

export function showRollout(name: string, { project, wait, timeout, output }: WaitingRolloutOptions): Promise<void> {
  return withServer("rollout status", async ({ system }) => {
    let rollout = await getOne(system, kinds.rollout, project, name);
    if (wait) rollout = await waitForRollout(system, rollout, timeout);

    if (output) printData(printResource({ kind: kinds.rollout, resource: rollout }), output);
    else printLines(describeRollout(rollout));
  });
}

export function pauseRollout(name: string, options: RolloutOptions): Promise<void> {
  return steerRollout("rollout pause", RolloutAction.PAUSE, name, options);
}

export function resumeRollout(name: string, options: WaitingRolloutOptions): Promise<void> {
  return steerRollout("rollout resume", RolloutAction.RESUME, name, options);
}

export function abortRollout(name: string, options: RolloutOptions): Promise<void> {
  return steerRollout("rollout abort", RolloutAction.ABORT, name, options);
}

export function undoRollout(name: string, options: UndoRolloutOptions): Promise<void> {
  return steerRollout("rollout undo", RolloutAction.UNDO, name, options);
}
