import { type Health, healthOf, isReady } from "../../../libs/api/conditions.js";
import type { Cluster } from "../../../libs/api/index.js";
import { type AnyResource, type Entry, kinds, type Whole } from "../../../libs/api/kinds.js";
import { clusterOf, differs, type Fleet, type FleetMember, type FleetSource, holdOf, isFailing } from "../fleet.js";
import { driftSections } from "./drift.js";
import { type Child, link, section, spaced, tag, withAttributes } from "./elements.js";
import { isFiltered, matchingClusters, matchingMembers } from "./filter.js";
import { holdsSection, membersSection } from "./members.js";
import { paged } from "./paging.js";
import { FLEET, linkTo, type Route } from "./route.js";
import { memberBadges, remedy, simulatedBadge, stateBadge, stateMessage, urgentFirst } from "./state.js";
import { labelled, row, table } from "./table.js";
import { clusterVersion, upgradeBar } from "./upgrade.js";
import { waitsSection } from "./waits.js";

const CLUSTERS_PER_PAGE = 25;
/** The lists of what needs attention are short, so that they do not push the clusters far down. */
const ALERTS_PER_PAGE = 5;

const clusterEntry = (resource: Whole<Cluster>): Entry => ({ kind: kinds.cluster, resource });

function tile(label: string, filter: string, value: string, tone?: Health | false): Child {
  const content = link(linkTo({ filter }), label, " ", tag(tone ? `b.${tone}` : "b", value));
  return withAttributes({ class: "tile" }, content);
}

function countTile(label: string, filter: string, counted: readonly FleetMember[], tone: Health): Child {
  return tile(label, filter, String(counted.length), counted.length > 0 && tone);
}

function tiles({ clusters, members }: Fleet): Child {
  const readiness = (all: readonly AnyResource[]): string => `${all.filter(isReady).length}/${all.length}`;
  const hasFailingCluster = clusters.some((cluster) => healthOf(cluster) === "failing");
  return tag(
    "div.tiles",
    tile("Clusters ready", "kind=cluster", readiness(clusters), hasFailingCluster && "failing"),
    tile("Machines and hosts ready", "kind=machine", readiness(members.map(({ entry }) => entry.resource))),
    countTile("Failing or silent", "failing", members.filter(isFailing), "failing"),
    countTile("Hosts held", "held", members.filter(holdOf), "resting"),
    countTile("Hosts with drift", "drift", members.filter(differs), "resting"),
  );
}

function clusterRow(fleet: Fleet, cluster: Whole<Cluster>): Child {
  const { metadata, spec, status } = cluster;
  const entry = clusterEntry(cluster);
  const message = stateMessage(cluster);
  const bar = upgradeBar(fleet, cluster);
  return row(metadata.name, [
    link(linkTo({ cluster: metadata.name }), metadata.name),
    spaced(stateBadge(cluster), memberBadges(fleet.membersOf.get(metadata.name) ?? []), simulatedBadge(entry)),
    clusterVersion(fleet, cluster),
    `${status.readyMachines}/${status.wantedMachines} ready`,
    labelled("class", spec.class),
    [bar && tag("p", bar), message && tag("p.quiet.text", message), remedy(entry)],
  ]);
}

function clustersSection(fleet: Fleet, route: Route, clusters: readonly Whole<Cluster>[]): Child {
  const { shown, pager } = paged(route, "clusters", clusters, CLUSTERS_PER_PAGE);
  const rows = shown.map((cluster) => clusterRow(fleet, cluster));
  const headings = ["Name", "State", "Version", "Machines", "Class", "Note"];
  return rows.length > 0 && section("Clusters", table(headings, rows), pager);
}

function nothingToShow(route: Route): Child {
  if (isFiltered(route)) return tag("p.quiet", "Nothing matches the filter. ", link(FLEET, "Clear the filter"));
  return tag(
    "p.quiet",
    "No clusters and no hosts. Declare some with “oakum apply”, or enrol a host with “oakum token create”.",
  );
}

export async function fleetPage(source: FleetSource, route: Route): Promise<Child> {
  const { fleet, repairs } = source;
  const clusters = urgentFirst(matchingClusters(route, fleet), (cluster) => cluster);
  const members = urgentFirst(matchingMembers(route, fleet, fleet.members), ({ entry }) => entry.resource);
  const top = [tag("h1", "Fleet"), tiles(fleet)];
  if (clusters.length + members.length === 0) return [top, nothingToShow(route)];

  const alone = members.filter(({ entry }) => clusterOf(entry.resource) === "");
  const inClusters = members.filter(({ entry }) => clusterOf(entry.resource) !== "");
  const warned = inClusters.filter(({ host }) => host?.status.warnings.length);
  const waiting = [
    ...clusters.filter((cluster) => !isReady(cluster) || cluster.status.waits.length > 0).map(clusterEntry),
    ...alone.map(({ entry }) => entry).filter(({ resource }) => !isReady(resource)),
  ];
  // With no filter, a cluster's machines are listed only if they need attention.
  const lists = isFiltered(route)
    ? [clustersSection(fleet, route, clusters), membersSection(route, "Machines in clusters", "machines", inClusters)]
    : [
        membersSection(route, "Failing or silent", "failing", members.filter(isFailing), ALERTS_PER_PAGE),
        clustersSection(fleet, route, clusters),
        holdsSection(route, members),
        membersSection(route, "Machines with warnings", "warnings", warned, ALERTS_PER_PAGE),
      ];
  return [
    top,
    lists,
    membersSection(route, "Hosts in no cluster", "hosts", alone),
    await waitsSection(source, route, waiting),
    driftSections(route, { all: fleet.members, matching: members }, repairs),
  ];
}
