import { HEALTHS, type Health } from "../../../libs/api/conditions.js";
import type { Cluster } from "../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { compareVersions } from "../../../libs/model/kubernetes/versions.js";
import { type Fleet, isFailing, type Member } from "../fleet.js";
import { type Child, link, progress, quiet, section } from "./elements.js";
import { linkToGroup } from "./route.js";
import { row, table } from "./table.js";

/** How far a group is from the version that it is meant to reach. */
type Step = Readonly<{
  group: string;
  from: string[];
  to: string;
  done: number;
  total: number;
  note: string;
  tone: Health;
}>;

const distinct = (versions: readonly string[]): string[] => [...new Set(versions)].sort(compareVersions);

/** The Kubernetes version of each member that has one. */
export const versionsOf = (members: readonly Member[]): string[] =>
  members.flatMap(({ machine }) => machine?.status.version || []);

function stepOf({ spec, status }: Whole<Cluster>, group: Group, members: readonly Member[]): Step {
  const declared = [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
  const to = declared.find(({ name }) => name === groupOf(group))?.version || spec.version;
  const versions = versionsOf(members);
  const behind = versions.filter((version) => version !== to);
  // While old and new machines overlap there are more than are wanted, and the group is not done until the old have gone.
  const total = behind.length > 0 ? Math.max(group.spec.replicas, 1) : group.spec.replicas;
  const done = Math.min(versions.length - behind.length, behind.length > 0 ? total - 1 : total);
  const wait =
    status.waits.find(({ subject }) => subject?.uid === group.metadata.uid) ??
    status.waits.find(({ subject, resting }) => resting && subject?.kind === kinds.cluster.name && done < total);
  const unfinished = members.some(isFailing) ? "failing" : wait?.resting ? "resting" : "working";
  const tone = done === total ? "ready" : unfinished;
  return { group: groupOf(group), from: distinct(behind), to, done, total, note: wait?.message ?? "", tone };
}

/** Empty if no machine is behind. */
function stepsOf(fleet: Fleet, cluster: Whole<Cluster>): Step[] {
  const { name } = cluster.metadata;
  const membersOf = groupBy(fleet.membersOf.get(name) ?? [], ({ entry }) => groupOf(entry.resource));
  const groups = fleet.groupsOf.get(name) ?? [];
  const steps = groups.map((group) => stepOf(cluster, group, membersOf.get(groupOf(group)) ?? []));
  return steps.some(({ from }) => from.length > 0) ? steps : [];
}

/** Where the groups that are behind are going. A group that is pinned may go elsewhere than its cluster. */
const targetsOf = (steps: readonly Step[]): string =>
  distinct(steps.flatMap(({ from, to }) => (from.length > 0 ? [to] : []))).join(", ");

const describeStep = ({ from, to }: Pick<Step, "from" | "to">): string =>
  from.length > 0 ? `${from.join(", ")} → ${to}` : to;

/** What a group's machines run, and where they are going. */
export function groupVersion(cluster: Whole<Cluster>, group: Group, members: readonly Member[]): string {
  return describeStep(stepOf(cluster, group, members));
}

/** What a cluster's machines run, and where they are going. */
export function clusterVersion(fleet: Fleet, cluster: Whole<Cluster>): string {
  const steps = stepsOf(fleet, cluster);
  if (steps.length > 0)
    return describeStep({ from: distinct(steps.flatMap(({ from }) => from)), to: targetsOf(steps) });
  return distinct(versionsOf(fleet.membersOf.get(cluster.metadata.name) ?? [])).join(", ") || cluster.spec.version;
}

/** A cluster's whole upgrade as one bar. */
export function upgradeBar(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const steps = stepsOf(fleet, cluster);
  const sum = (part: "done" | "total"): number => steps.reduce((total, step) => total + step[part], 0);
  const tone = HEALTHS.find((health) => steps.some((step) => step.tone === health));
  return tone && progress(tone, sum("done"), sum("total"), "upgraded");
}

export function upgradeSection(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const steps = stepsOf(fleet, cluster);
  const rows = steps.map((step) =>
    row(step.group, [
      link(linkToGroup(cluster.metadata.name, step.group), step.group),
      describeStep(step),
      progress(step.tone, step.done, step.total, "upgraded"),
      quiet(step.note),
    ]),
  );
  const headings = ["Group", "Version", "Progress", "Note"];
  return rows.length > 0 && section(`Upgrade to ${targetsOf(steps)}`, table(headings, rows));
}
