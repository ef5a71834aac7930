import type { Cluster } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import type { Fleet } from "../fleet.js";
import { type Child, progress, quiet, row, section, type Tone, table } from "./elements.js";

type Step = Readonly<{
  group: string;
  from: string[];
  to: string;
  done: number;
  total: number;
  note: string;
  tone: Tone;
}>;

/** How far each group is from the version that it is meant to reach. Empty if no machine is behind. */
function stepsOf(fleet: Fleet, { metadata, spec, status }: Whole<Cluster>): Step[] {
  const machines = (fleet.membersOf.get(metadata.name) ?? []).flatMap(({ machine }) => machine ?? []);
  const machinesOf = groupBy(machines, groupOf);
  const declared = [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
  const steps = (fleet.groupsOf.get(metadata.name) ?? []).map(({ metadata: own, spec: { replicas } }): Step => {
    const group = groupOf({ metadata: own });
    const to = declared.find(({ name }) => name === group)?.version || spec.version;
    const versions = (machinesOf.get(group) ?? []).flatMap((machine) => machine.status.version || []);
    const behind = versions.filter((version) => version !== to);
    const done = versions.length - behind.length;
    const wait = status.waits.find(({ subject }) => subject?.uid === own.uid);
    // While old and new machines overlap, there are more than `replicas`, and the group is not done.
    const total = Math.max(replicas, behind.length > 0 ? done + 1 : done);
    const tone = done === total ? "ready" : wait?.resting ? "resting" : "working";
    return { group, from: [...new Set(behind)].sort(), to, done, total, note: wait?.message ?? "", tone };
  });
  return steps.some(({ from }) => from.length > 0) ? steps : [];
}

/** A cluster's version, and its whole upgrade as one bar. */
export function versionCell(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const steps = stepsOf(fleet, cluster);
  if (steps.length === 0) return cluster.status.version;
  const sum = (part: "done" | "total"): number => steps.reduce((total, step) => total + step[part], 0);
  const tone = steps.some((step) => step.tone === "working") ? "working" : "resting";
  return [progress(tone, sum("done"), sum("total")), ` upgraded to ${cluster.spec.version}`];
}

export function upgradeSection(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const rows = stepsOf(fleet, cluster).map(({ group, from, to, done, total, note, tone }) =>
    row("tr", group, from.length > 0 ? `${from.join(", ")} → ${to}` : to, progress(tone, done, total), quiet(note)),
  );
  return (
    rows.length > 0 &&
    section(`Upgrade to ${cluster.spec.version}`, table(["Group", "Version", "Upgraded", "Note"], rows))
  );
}
