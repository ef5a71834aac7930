import type { Cluster } from "../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import type { Fleet, FleetMember, FleetSource } from "../fleet.js";
import { driftSections } from "./drift.js";
import { type Child, link, quiet, section, spaced, tag } from "./elements.js";
import { eventsAbout, eventsSection } from "./events.js";
import { asksForGroup, isFiltered, matchingMembers } from "./filter.js";
import { holdsSection, MEMBER_HEADINGS, MEMBERS_PER_PAGE, memberRow } from "./members.js";
import { paged } from "./paging.js";
import { linkWithoutFilter, type Route } from "./route.js";
import { heading, labelsAndAnnotations, memberBadges, stateBadge, urgentFirst } from "./state.js";
import { row, table, wideRow } from "./table.js";
import { clusterVersion, groupVersion, upgradeSection } from "./upgrade.js";
import { waitsSection } from "./waits.js";

const GROUPS_PER_PAGE = 20;

const byGroup = (members: readonly FleetMember[]): ReadonlyMap<string, FleetMember[]> =>
  groupBy(members, ({ entry }) => groupOf(entry.resource));

/** A group's row summarises all of its members, whatever the filter keeps. */
function groupRow(cluster: Whole<Cluster>, group: Group, members: readonly FleetMember[]): Child {
  const cells = [
    groupOf(group),
    spaced(stateBadge(group), memberBadges(members)),
    groupVersion(cluster, group, members),
    "",
    "",
    quiet(`${group.status.readyReplicas}/${group.spec.replicas} ready`),
  ];
  return row(`group ${groupOf(group)}`, cells, "tr.group");
}

function tree(fleet: Fleet, route: Route, cluster: Whole<Cluster>, matching: readonly FleetMember[]): Child {
  const groups = fleet.groupsOf.get(cluster.metadata.name) ?? [];
  if (groups.length === 0) return tag("p.empty", "No groups.");
  const allOf = byGroup(fleet.membersOf.get(cluster.metadata.name) ?? []);
  const matchingOf = byGroup(matching);
  const kept = groups.filter((group) => matchingOf.has(groupOf(group)) || asksForGroup(route, group));
  if (kept.length === 0)
    return tag("p.empty", "No machine matches the filter. ", link(linkWithoutFilter(route), "Clear the filter"));

  const { shown, pager } = paged(route, "groups", kept, GROUPS_PER_PAGE);
  const rows = shown.map((group) => {
    const name = groupOf(group);
    const members = paged(route, `group.${name}`, matchingOf.get(name) ?? [], MEMBERS_PER_PAGE);
    return [
      groupRow(cluster, group, allOf.get(name) ?? []),
      members.shown.map((member) => memberRow(member, "tr.member")),
      wideRow(`pager ${name}`, MEMBER_HEADINGS.length, members.pager),
    ];
  });
  return [table(MEMBER_HEADINGS, rows), pager];
}

export async function clusterPage(source: FleetSource, route: Route, cluster: Whole<Cluster>): Promise<Child> {
  const { fleet, repairs } = source;
  const { metadata, spec, status } = cluster;
  const entry = { kind: kinds.cluster, resource: cluster };
  const all = fleet.membersOf.get(metadata.name) ?? [];
  const matching = urgentFirst(matchingMembers(route, fleet, all), (member) => member.entry.resource);
  const [waits, events] = await Promise.all([
    waitsSection(source, route, [entry]),
    eventsAbout(source, [kinds.cluster], metadata.name),
  ]);
  const summary = [
    clusterVersion(fleet, cluster),
    `${status.readyMachines}/${status.wantedMachines} machines ready`,
    `class ${spec.class}, revision ${status.classRevision}`,
  ];
  const overview = [upgradeSection(fleet, cluster), waits, holdsSection(route, all)];
  const machines = section("Machines", tree(fleet, route, cluster, matching));
  return [
    heading(entry, { badges: memberBadges(all), summary: summary.filter(Boolean).join(" · ") }),
    // With a filter the machines come first, so that the matches are in view while the user types.
    isFiltered(route) ? [machines, overview] : [overview, machines],
    driftSections(route, { all, matching }, repairs),
    eventsSection(route, events),
    labelsAndAnnotations(cluster),
  ];
}
