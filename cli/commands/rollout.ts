import {
  Applied,
  type Rollout,
  RolloutAction,
  RolloutClusterState,
  TopologyServiceService,
} from "../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../libs/api/kinds.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { describeTarget } from "../../libs/model/rollout/targets.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { type Api, getOne } from "../client/resources.js";
import { waitForApplied } from "../client/wait.js";
import { qualified } from "../output/changes.js";
import { stateOf } from "../output/columns.js";
import { printData } from "../output/formats.js";
import { print, table } from "../output/terminal.js";
import type { DestroyOptions, WaitOptions } from "./apply.js";

type Options = ProjectOptions & WaitOptions & DestroyOptions;

const ACTIONS = {
  pause: RolloutAction.PAUSE,
  resume: RolloutAction.RESUME,
  abort: RolloutAction.ABORT,
  undo: RolloutAction.UNDO,
} as const;

const STATE_NAMES = new Map(Object.entries(RolloutClusterState).map(([name, state]) => [state, name.toLowerCase()]));

const headline = (rollout: Whole<Rollout>): string =>
  `Rollout ${qualified(rollout.metadata)} to ${describeTarget(rollout.spec)}: ${stateOf(rollout)}`;

async function followToEnd(api: Api, rollout: Whole<Rollout>, { timeout }: Options): Promise<Whole<Rollout>> {
  const { project, name, generation } = rollout.metadata;
  const applied = Applied.fromPartial({ resource: referenceTo(kinds.rollout, rollout), generation });
  await waitForApplied(api, [applied], { timeoutMs: timeout });
  return getOne(api, kinds.rollout, project, name);
}

export function steer(verb: keyof typeof ACTIONS, name: string, options: Options): Promise<void> {
  return withApi(`rollout ${verb}`, async (api, connection) => {
    const request = { project: options.project, name, action: ACTIONS[verb], allowDestroy: options.allowDestroy };
    const steered = kinds.rollout.complete(await connection.stub(TopologyServiceService).steerRollout(request));
    const resource = options.wait ? await followToEnd(api, steered, options) : steered;
    if (options.output) printData(printResource({ kind: kinds.rollout, resource }), options.output);
    else print(headline(resource));
  });
}

export function showRollout(name: string, options: Options): Promise<void> {
  return withApi("rollout status", async (api) => {
    const found = await getOne(api, kinds.rollout, options.project, name);
    const resource = options.wait ? await followToEnd(api, found, options) : found;
    if (options.output) return printData(printResource({ kind: kinds.rollout, resource }), options.output);
    const { clusters, waits } = resource.status;
    const rows = clusters.map(({ wave, name, state, message }) => [
      String(wave || "-"),
      name,
      STATE_NAMES.get(state) ?? "",
      message,
    ]);
    print(headline(resource), ...waits.flatMap(({ release }) => (release ? `To go on: ${release}` : [])));
    if (rows.length > 0) print("", ...table([["WAVE", "CLUSTER", "STATE", "DETAIL"], ...rows]));
  });
}
