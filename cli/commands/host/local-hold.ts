import { userInfo } from "node:os";
import type { Change, Hold } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { release } from "../../../libs/base/package-files.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { describeHold, holdProblem, LOCAL_HOLD_PREFIX, newHold } from "../../../libs/model/profile/holds.js";
import { goalOf } from "../../../services/node-agent/agent/drivers/driver.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { preview } from "../../../services/node-agent/agent/system/preview.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { showChanges } from "../../output/changes.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { canAsk, confirm, print, tell } from "../../output/terminal.js";

export type HoldOptions = OutputOptions &
  Readonly<{ project: string; reason: string; for?: number; drain?: boolean; timeout: number }>;
export type UnholdOptions = OutputOptions & Readonly<{ project: string; yes?: boolean; dryRun?: boolean }>;
export type HoldCommands = Readonly<{
  hold(name: string | undefined, options: HoldOptions): Promise<void>;
  unhold(name: string | undefined, options: UnholdOptions): Promise<void>;
}>;

export function checkHold(options: HoldOptions): void {
  const [field, problem] = holdProblem(options.reason, options.for) ?? [];
  if (problem) throw new UsageError(`${field === "reason" ? "--reason" : "--for"} ${problem}`);
}

export function showHold(name: string, hold: Hold, { output }: OutputOptions): void {
  if (output) printData(printMessage("oakum.nodeagent.v1.Hold", hold), output);
  else print(`Host ${name} is ${describeHold(hold)}`);
}

/** Shows what lifting a hold leads to, and lifts it unless told not to. */
export async function confirmUnhold(
  name: string,
  changes: Change[],
  options: UnholdOptions,
  lift: () => Promise<unknown>,
): Promise<void> {
  if (changes.length > 0) tell("Once the hold is lifted, the agent does this:");
  showChanges(
    changes.map((change) => ({ ...change, kind: "Host", name })),
    options,
  );
  if (options.dryRun) return;
  if (changes.length > 0 && !options.yes && canAsk() && !(await confirm(`Lift the hold on ${name}?`))) {
    throw new Error("the hold stands");
  }
  await lift();
  tell(`Host ${name} is no longer held.`);
}

async function ownName(given: string | undefined): Promise<string> {
  await prepareOwnFolder();
  const { host } = (await ownFolder.identity()) ?? {};
  if (host === undefined)
    throw new UsageError("this machine is not enrolled, so nothing here repairs it; name a host that is");
  if (given !== undefined && given !== host)
    throw new UsageError(`this host is ${host}; others are held through the server`);
  return host;
}

export async function hold(given: string | undefined, options: HoldOptions): Promise<void> {
  checkHold(options);
  if (options.drain)
    throw new UsageError(
      "--drain goes through the cluster's budget; run this where the server can be reached, with the host's name",
    );
  const name = await ownName(given);
  const made = newHold(options.reason, `${process.env.SUDO_USER || userInfo().username} on the host`, options.for);
  const placed = { ...made, id: LOCAL_HOLD_PREFIX + made.id };
  await ownFolder.keepLocalHold({ ...ownFolder.localHold(), hold: placed });
  showHold(name, placed, options);
}

export async function unhold(given: string | undefined, options: UnholdOptions): Promise<void> {
  const name = await ownName(given);
  const assignment = await ownFolder.assignment();
  if (ownFolder.holdUnder(assignment) === undefined) return tell(`Host ${name} is not held.`);
  const { changes = [] } = assignment
    ? await preview(await realSystem(ownFolder.path, release()), goalOf(assignment))
    : {};
  await confirmUnhold(name, changes, options, () =>
    ownFolder.keepLocalHold({ hold: undefined, liftedHold: assignment?.hold?.id ?? "" }),
  );
}
