import type { Change } from "../../libs/api/index.js";
import { groupBy } from "../../libs/base/order.js";
import { count, listSome } from "../../libs/base/text.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type OutputOptions, printData } from "./formats.js";
import { print, table } from "./terminal.js";

const SIGNS: Readonly<Record<string, string>> = { create: "+", update: "~", delete: "-" };

export function qualified({ project, name }: Readonly<{ project: string; name: string }>): string {
  return project === "" || project === "default" ? name : `${project}/${name}`;
}

function signOfStep({ disruptive, inWaves }: Change): string {
  if (disruptive) return "!";
  return inWaves ? ">" : " ";
}

/** Resources and machines in order; then the hosts, with those that take the same steps shown together. */
export function describeChanges(changes: readonly Change[]): string[] {
  if (changes.length === 0) return ["No changes."];
  const mark = (change: Change | undefined): string => (change?.simulated ? " (simulated)" : "");
  const onResources = changes.filter(({ kind }) => kind !== "Host");
  const rows = table(
    onResources.map((c) => [
      `${SIGNS[c.action] ?? (c.disruptive ? "!" : " ")} ${c.action}`,
      `${c.kind} ${qualified(c)}`,
      (c.detail + mark(c)).trim(),
    ]),
  );
  let wave = 0;
  const lines = rows.flatMap((row, at) => {
    // A Rollout's edit of a cluster has its wave as its stage.
    const { kind, stage = 0 } = onResources[at] ?? {};
    if (kind !== "Cluster" || stage === 0 || stage === wave) return [row];
    wave = stage;
    return ["", `Wave ${wave}:`, row];
  });

  const hosts = [
    ...groupBy(
      changes.filter(({ kind }) => kind === "Host"),
      qualified,
    ),
  ].map(([name, steps]) => ({
    name,
    mark: mark(steps[0]),
    steps: table(steps.map((c) => [`${signOfStep(c)} ${c.action}`, `${c.area} ${c.target}`, c.detail])),
  }));
  for (const alike of groupBy(hosts, (host) => host.mark + host.steps.join("\n")).values()) {
    lines.push("", `On ${listSome(alike.map(({ name }) => name))}${alike[0]?.mark}:`, ...(alike[0]?.steps ?? []));
  }
  const disruptive = changes.filter((change) => change.disruptive).length;
  const tally = `${count(changes.length, "change")}${disruptive > 0 ? `, ${disruptive} disruptive` : ""}.`;
  return [...lines.slice(lines[0] === "" ? 1 : 0), "", tally];
}

export function showChanges(changes: readonly Change[], { output }: OutputOptions): void {
  if (output) printData({ changes: changes.map((change) => printMessage("oakum.common.v1.Change", change)) }, output);
  else for (const line of describeChanges(changes)) print(line);
}
