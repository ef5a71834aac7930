// Formats a plan for a person to read.

import type { Change } from "../../libs/api/index.js";
import { groupBy } from "../../libs/base/order.js";
import { count, listSome } from "../../libs/base/text.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type OutputOptions, printData } from "./formats.js";
import { qualifiedName } from "./names.js";
import { printLines, table } from "./terminal.js";

const SIGN_BY_ACTION: Readonly<Record<string, string>> = { create: "+", update: "~", delete: "-" };
const MAX_VERSIONS_SHOWN = 3;

function signOfResourceChange({ action, disruptive }: Change): string {
  return SIGN_BY_ACTION[action] ?? (disruptive ? "!" : " ");
}

function signOfHostStep({ disruptive, inWaves }: Change): string {
  if (disruptive) return "!";
  return inWaves ? ">" : " ";
}

function simulatedSuffix(change: Change | undefined): string {
  return change?.simulated ? " (simulated)" : "";
}

/** One line for each change, in order, with a heading wherever a Rollout's next wave begins. */
function describeResourceChanges(changes: readonly Change[]): string[] {
  const rows = table(
    changes.map((change) => [
      `${signOfResourceChange(change)} ${change.action}`,
      `${change.kind} ${qualifiedName(change)}`,
      (change.detail + simulatedSuffix(change)).trim(),
    ]),
  );

  const lines: string[] = [];
  let wave = 0;
  for (const [index, { kind, stage = 0 }] of changes.entries()) {
    // When a Rollout edits a cluster, the change's stage is the number of its wave.
    if (kind === "Cluster" && stage !== 0 && stage !== wave) {
      wave = stage;
      lines.push("", `Wave ${wave}:`);
    }
    lines.push(rows[index] ?? "");
  }
  return lines;
}

/** One block of steps for each set of hosts that take the same steps. */
function describeHostSteps(changes: readonly Change[]): string[] {
  const hosts = [...groupBy(changes, qualifiedName)].map(([name, steps]) => ({
    name,
    suffix: simulatedSuffix(steps[0]),
    lines: table(
      steps.map((step) => [`${signOfHostStep(step)} ${step.action}`, `${step.area} ${step.target}`, step.detail]),
    ),
  }));

  const hostsBySteps = groupBy(hosts, ({ suffix, lines }) => suffix + lines.join("\n"));
  return [...hostsBySteps.values()].flatMap((alike) => {
    const [first] = alike;
    if (first === undefined) return [];
    return ["", `On ${listSome(alike.map(({ name }) => name))}${first.suffix}:`, ...first.lines];
  });
}

/** Shows each diff once, with all the hosts that share it. */
function describeDiffs(steps: readonly Change[]): string[] {
  const withDiffs = steps.filter(({ diff }) => diff !== undefined);
  return [...groupBy(withDiffs, ({ target }) => target)].flatMap(([path, ofPath]) => {
    // The version that most hosts get comes first.
    const versions = [...groupBy(ofPath, ({ diff = "" }) => diff)].sort(([, a], [, b]) => b.length - a.length);
    const lines = versions
      .slice(0, MAX_VERSIONS_SHOWN)
      .flatMap(([diff, alike]) => [
        "",
        `${path} on ${listSome(alike.map(qualifiedName))}:`,
        ...diff.replaceAll("\t", "    ").split("\n"),
      ]);
    const omitted = versions.length - MAX_VERSIONS_SHOWN;
    return omitted > 0 ? [...lines, "", `${path} has ${count(omitted, "more version")}, which -o json shows.`] : lines;
  });
}

function describeTotal(changes: readonly Change[]): string {
  const total = count(changes.length, "change");
  const disruptiveCount = changes.filter(({ disruptive }) => disruptive).length;
  return disruptiveCount > 0 ? `${total}, ${disruptiveCount} disruptive.` : `${total}.`;
}

/** Lists the changes to resources and machines, the steps on hosts and their diffs, then a blank line and the total. */
export function describeChanges(changes: readonly Change[]): string[] {
  if (changes.length === 0) return ["No changes."];

  const lines = [
    ...describeResourceChanges(changes.filter(({ kind }) => kind !== "Host")),
    ...describeHostSteps(changes.filter(({ kind }) => kind === "Host")),
    ...describeDiffs(changes),
  ];
  if (lines[0] === "") lines.shift();
  return [...lines, "", describeTotal(changes)];
}

export function printChanges(changes: readonly Change[], { output }: OutputOptions): void {
  if (output) printData({ changes: changes.map((change) => printMessage("oakum.common.v1.Change", change)) }, output);
  else printLines(describeChanges(changes));
}
