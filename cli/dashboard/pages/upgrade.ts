import { HEALTHS, type Health } from "../../../libs/api/conditions.js";
import type { Cluster, Wait } from "../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { compareVersions } from "../../../libs/model/kubernetes/versions.js";
import { type Fleet, type FleetMember, isFailing } from "../fleet.js";
import { type Child, link, progress, quiet, section } from "./elements.js";
import { linkToGroup } from "./route.js";
import { row, table } from "./table.js";

/** How far a group is from the version that it is meant to reach. */
type GroupProgress = Readonly<{
  group: string;
  from: string[];
  to: string;
  done: number;
  total: number;
  note: string;
  tone: Health;
}>;

const distinct = (versions: readonly string[]): string[] => [...new Set(versions)].sort(compareVersions);

/** Lists the Kubernetes version of each member that has one. */
export const versionsOf = (members: readonly FleetMember[]): string[] =>
  members.flatMap(({ machine }) => machine?.status.version || []);

function toneOf(isDone: boolean, members: readonly FleetMember[], wait: Wait | undefined): Health {
  if (isDone) return "ready";
  if (members.some(isFailing)) return "failing";
  return wait?.resting ? "resting" : "working";
}

function progressOf({ spec, status }: Whole<Cluster>, group: Group, members: readonly FleetMember[]): GroupProgress {
  const declared = [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
  const to = declared.find(({ name }) => name === groupOf(group))?.version || spec.version;
  const versions = versionsOf(members);
  const behind = versions.filter((version) => version !== to);
  // Old and new machines may overlap, and the group is not done until the old ones have gone.
  const total = behind.length > 0 ? Math.max(group.spec.replicas, 1) : group.spec.replicas;
  const done = Math.min(versions.length - behind.length, behind.length > 0 ? total - 1 : total);
  const wait =
    status.waits.find(({ subject }) => subject?.uid === group.metadata.uid) ??
    status.waits.find(({ subject, resting }) => resting && subject?.kind === kinds.cluster.name && done < total);
  const tone = toneOf(done === total, members, wait);
  return { group: groupOf(group), from: distinct(behind), to, done, total, note: wait?.message ?? "", tone };
}

/** Returns the progress of each group, or an empty list if no machine is behind. */
function progressOfGroups(fleet: Fleet, cluster: Whole<Cluster>): GroupProgress[] {
  const { name } = cluster.metadata;
  const membersOf = groupBy(fleet.membersOf.get(name) ?? [], ({ entry }) => groupOf(entry.resource));
  const groups = fleet.groupsOf.get(name) ?? [];
  const steps = groups.map((group) => progressOf(cluster, group, membersOf.get(groupOf(group)) ?? []));
  return steps.some(({ from }) => from.length > 0) ? steps : [];
}

/** Lists the versions that the groups which are behind are going to. A pinned group may differ from its cluster. */
const targetsOf = (steps: readonly GroupProgress[]): string =>
  distinct(steps.flatMap(({ from, to }) => (from.length > 0 ? [to] : []))).join(", ");

const describeVersions = ({ from, to }: Pick<GroupProgress, "from" | "to">): string =>
  from.length > 0 ? `${from.join(", ")} → ${to}` : to;

/** Describes the versions that a group's machines run, and the one that they are going to. */
export function groupVersion(cluster: Whole<Cluster>, group: Group, members: readonly FleetMember[]): string {
  return describeVersions(progressOf(cluster, group, members));
}

/** Describes the versions that a cluster's machines run, and those that they are going to. */
export function clusterVersion(fleet: Fleet, cluster: Whole<Cluster>): string {
  const steps = progressOfGroups(fleet, cluster);
  if (steps.length > 0)
    return describeVersions({ from: distinct(steps.flatMap(({ from }) => from)), to: targetsOf(steps) });
  return distinct(versionsOf(fleet.membersOf.get(cluster.metadata.name) ?? [])).join(", ") || cluster.spec.version;
}

/** Shows a cluster's whole upgrade as one bar. */
export function upgradeBar(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const steps = progressOfGroups(fleet, cluster);
  const sum = (part: "done" | "total"): number => steps.reduce((total, step) => total + step[part], 0);
  const tone = HEALTHS.find((health) => steps.some((step) => step.tone === health));
  return tone && progress(tone, sum("done"), sum("total"), "upgraded");
}

export function upgradeSection(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const steps = progressOfGroups(fleet, cluster);
  const rows = steps.map((step) =>
    row(step.group, [
      link(linkToGroup(cluster.metadata.name, step.group), step.group),
      describeVersions(step),
      progress(step.tone, step.done, step.total, "upgraded"),
      quiet(step.note),
    ]),
  );
  const headings = ["Group", "Version", "Progress", "Note"];
  return rows.length > 0 && section(`Upgrade to ${targetsOf(steps)}`, table(headings, rows));
}
