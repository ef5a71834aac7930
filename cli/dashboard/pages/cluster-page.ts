import type { Cluster } from "../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import type { FleetSource, Member } from "../fleet.js";
import { driftSections } from "./drift.js";
import { type Child, quiet, row, section, spaced, table, tag, wideRow } from "./elements.js";
import { MEMBERS_PER_PAGE, matchingMembers, memberRow } from "./members.js";
import { paged } from "./paging.js";
import type { Route } from "./route.js";
import { heading, labelsAndAnnotations, stateBadge, urgentFirst } from "./state.js";
import { upgradeSection } from "./upgrade.js";
import { waitsSection } from "./waits.js";

const HEADINGS = ["Group or machine", "Version", "Zone", "Address", "State"];
const GROUPS_PER_PAGE = 20;

function branch(route: Route, group: Group, members: readonly Member[]): Child {
  const tally = quiet(`${group.status.readyReplicas}/${group.spec.replicas} ready`);
  const { shown, pager } = paged(route, `group.${groupOf(group)}`, members, MEMBERS_PER_PAGE);
  return [
    row("tr.group", groupOf(group), group.spec.version, "", "", spaced(stateBadge(group), tally)),
    shown.map((member) => memberRow("tr.member", member, member.machine?.status.version, member.machine?.status.zone)),
    wideRow(HEADINGS.length, pager),
  ];
}

function tree(route: Route, groups: readonly Group[], members: readonly Member[]): Child {
  const membersOf = groupBy(members, ({ entry }) => groupOf(entry.resource));
  const matching = route.has("filter") ? groups.filter((group) => membersOf.has(groupOf(group))) : groups;
  if (matching.length === 0) return tag("p.empty", groups.length > 0 ? "No machine matches the filter." : "No groups.");
  const { shown, pager } = paged(route, "groups", matching, GROUPS_PER_PAGE);
  const rows = shown.map((group) => branch(route, group, membersOf.get(groupOf(group)) ?? []));
  return [table(HEADINGS, rows), pager];
}

export async function clusterPage(source: FleetSource, route: Route, cluster: Whole<Cluster>): Promise<Child> {
  const { fleet, repairs } = source;
  const { metadata, spec, status } = cluster;
  const entry = { kind: kinds.cluster, resource: cluster };
  const all = fleet.membersOf.get(metadata.name) ?? [];
  const members = urgentFirst(matchingMembers(route, all), (member) => member.entry.resource);
  const summary = `class ${spec.class}, revision ${status.classRevision} · ${status.readyMachines}/${status.wantedMachines} machines ready`;
  return [
    heading(entry, undefined, summary),
    upgradeSection(fleet, cluster),
    await waitsSection(source, route, [entry]),
    section("Machines", tree(route, fleet.groupsOf.get(metadata.name) ?? [], members)),
    driftSections(route, members, repairs),
    labelsAndAnnotations(cluster),
  ];
}
