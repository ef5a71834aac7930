import type { Change } from "../../libs/api/index.js";
import { groupBy } from "../../libs/base/order.js";
import { count, listSome } from "../../libs/base/text.js";
import { table } from "./terminal.js";

const SIGNS: Readonly<Record<string, string>> = { create: "+", update: "~", delete: "-" };

export function qualified({ project, name }: Readonly<{ project: string; name: string }>): string {
  return project === "" || project === "default" ? name : `${project}/${name}`;
}

/** Resources and machines in order; then the hosts, with those that take the same steps shown together. */
export function describeChanges(changes: readonly Change[]): string[] {
  if (changes.length === 0) return ["No changes."];
  const mark = (change: Change | undefined): string => (change?.simulated ? " (simulated)" : "");
  const onResources = changes.filter(({ kind }) => kind !== "Host");
  const lines = table(
    onResources.map((c) => [`${SIGNS[c.action]} ${c.action}`, `${c.kind} ${qualified(c)}`, c.detail + mark(c)]),
  );

  const hosts = [
    ...groupBy(
      changes.filter(({ kind }) => kind === "Host"),
      qualified,
    ),
  ].map(([name, steps]) => ({
    name,
    mark: mark(steps[0]),
    steps: table(steps.map(({ action, area, target, detail }) => [`  ${action}`, `${area} ${target}`, detail])),
  }));
  for (const alike of groupBy(hosts, (host) => host.mark + host.steps.join("\n")).values()) {
    lines.push("", `On ${listSome(alike.map(({ name }) => name))}${alike[0]?.mark}:`, ...(alike[0]?.steps ?? []));
  }
  return [...lines, "", `${count(changes.length, "change")}.`];
}
