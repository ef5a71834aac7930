// The steps that a hold through the server and a hold on the host itself have in common.

import type { Change, Hold } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { describeHold, holdProblem } from "../../../libs/model/profile/holds.js";
import { printChanges } from "../../output/changes.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { canAsk, confirm } from "../../output/prompts.js";
import { print, printNote } from "../../output/terminal.js";
import type { HoldOptions, UnholdOptions } from "./command.js";

export function validateHold(options: HoldOptions): void {
  const [field, problem] = holdProblem(options.reason, options.for) ?? [];
  if (problem === undefined) return;

  const flag = field === "reason" ? "--reason" : "--for";
  throw new UsageError(`${flag} ${problem}`);
}

export function printHold(name: string, hold: Hold, { output }: OutputOptions): void {
  if (output) printData(printMessage("oakum.nodeagent.v1.Hold", hold), output);
  else print(`Host ${name} is ${describeHold(hold)}`);
}

/**
 * Shows what the agent will do without the hold. It then calls `lift`, unless this is a dry run or the user declines.
 */
export async function previewAndLiftHold(
  name: string,
  changes: readonly Change[],
  options: UnholdOptions,
  lift: () => Promise<unknown>,
): Promise<void> {
  if (changes.length > 0) printNote("Once the hold is lifted, the agent does this:");
  const changesOnHost = changes.map((change) => ({ ...change, kind: "Host", name }));
  printChanges(changesOnHost, options);
  if (options.dryRun) return;

  const shouldAsk = changes.length > 0 && !options.yes && canAsk();
  if (shouldAsk && !(await confirm(`Lift the hold on ${name}?`))) throw new Error("the hold stands");

  await lift();
  printNote(`Host ${name} is no longer held.`);
}
