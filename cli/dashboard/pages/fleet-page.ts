import { isReady } from "../../../libs/api/conditions.js";
import type { Cluster } from "../../../libs/api/index.js";
import { type AnyResource, type Entry, kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Fleet, FleetSource, Member } from "../fleet.js";
import { differs, driftSections } from "./drift.js";
import { type Child, link, progress, row, section, table, tag } from "./elements.js";
import { MEMBERS_PER_PAGE, matchingMembers, memberRow } from "./members.js";
import { paged } from "./paging.js";
import { filtered, linkTo, type Route } from "./route.js";
import { searchText, stateCell, toneOf, urgentFirst } from "./state.js";
import { versionCell } from "./upgrade.js";
import { waitsSection } from "./waits.js";

const CLUSTERS_PER_PAGE = 25;

const clusterEntry = (resource: Whole<Cluster>): Entry => ({ kind: kinds.cluster, resource });

function tiles({ clusters, members }: Fleet): Child {
  const resources = members.map(({ entry }) => entry.resource);
  const readiness = (all: readonly AnyResource[]): string => `${all.filter(isReady).length}/${all.length}`;
  const failing = resources.filter((resource) => toneOf(resource) === "failing").length;
  const differing = members.filter(differs).length;
  return tag(
    "div.tiles",
    tag("p.tile", "Clusters ready", tag("b", readiness(clusters))),
    tag("p.tile", "Machines and hosts ready", tag("b", readiness(resources))),
    tag("p.tile", "Failing or silent", tag(failing > 0 ? "b.failing" : "b", String(failing))),
    tag("p.tile", "Hosts with drift", tag(differing > 0 ? "b.resting" : "b", String(differing))),
  );
}

function clustersSection(fleet: Fleet, route: Route, clusters: readonly Whole<Cluster>[]): Child {
  const { shown, pager } = paged(route, "clusters", clusters, CLUSTERS_PER_PAGE);
  const rows = shown.map((cluster) => {
    const { metadata, spec, status } = cluster;
    const ready = progress(toneOf(cluster), status.readyMachines, status.wantedMachines);
    const name = link(linkTo("cluster", metadata.name), metadata.name);
    return row("tr", name, spec.class, ready, versionCell(fleet, cluster), stateCell(clusterEntry(cluster)));
  });
  return rows.length > 0 && section("Clusters", table(["Name", "Class", "Ready", "Version", "State"], rows), pager);
}

function membersSection(route: Route, title: string, list: string, members: readonly Member[]): Child {
  const { shown, pager } = paged(route, list, members, MEMBERS_PER_PAGE);
  const rows = shown.map((member) => memberRow("tr", member, member.host?.status.facts?.os));
  return rows.length > 0 && section(title, table(["Name", "System", "Address", "State"], rows), pager);
}

export async function fleetPage(source: FleetSource, route: Route): Promise<Child> {
  const { fleet, repairs } = source;
  const isFiltered = Boolean(route.get("filter")?.trim());
  const clusters = urgentFirst(
    filtered(route, fleet.clusters, (cluster) =>
      [searchText(clusterEntry(cluster)), cluster.spec.class, cluster.spec.version].join(" "),
    ),
    (cluster) => cluster,
  );
  const members = urgentFirst(matchingMembers(route, fleet.members), ({ entry }) => entry.resource);
  const inNoCluster = new Set(fleet.membersOf.get(""));
  const alone = members.filter((member) => inNoCluster.has(member));
  const waiting = [
    ...clusters.filter((cluster) => !isReady(cluster) || cluster.status.waits.length > 0).map(clusterEntry),
    ...alone.map(({ entry }) => entry).filter(({ resource }) => !isReady(resource)),
  ];
  const nothing = isFiltered
    ? "Nothing matches the filter."
    : "No clusters and no hosts. Declare some with “oakum apply”, or enrol a host with “oakum token create”.";
  if (clusters.length + members.length === 0) return [tag("h1", "Fleet"), tiles(fleet), tag("p.quiet", nothing)];
  return [
    tag("h1", "Fleet"),
    tiles(fleet),
    clustersSection(fleet, route, clusters),
    membersSection(route, "Hosts in no cluster", "hosts", alone),
    isFiltered &&
      membersSection(
        route,
        "Machines in clusters",
        "machines",
        members.filter((member) => !inNoCluster.has(member)),
      ),
    await waitsSection(source, route, waiting),
    driftSections(route, members, repairs),
  ];
}
