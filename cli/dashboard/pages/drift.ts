import { CONNECTED, conditionOf, DRIFTED, reasonOf } from "../../../libs/api/conditions.js";
import { type Change, ConditionStatus, type Event, type Host, type HostProblem } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { count, listSome } from "../../../libs/base/text.js";
import { differs, type FleetMember } from "../fleet.js";
import { badge, type Child, link, quiet, section, spaced, tag } from "./elements.js";
import { timeOf } from "./events.js";
import { isFiltered } from "./filter.js";
import { memberLink } from "./members.js";
import { paged } from "./paging.js";
import { linkWithoutFilter, type Route } from "./route.js";
import { row, table } from "./table.js";

const ROWS_PER_PAGE = 10;

/** The members that a page covers, and those of them that its filter keeps. */
type DriftScope = Readonly<{ all: readonly FleetMember[]; matching: readonly FleetMember[] }>;

/** Shows why a host has not made a pending change. */
function keptBackBy(host: Whole<Host>): Child {
  if (host.status.hold) return badge("resting", "held");
  if (reasonOf(host) === DRIFTED) return badge("resting", "only observed");
  return badge("working", host.status.wantsPermit ? "needs a permit" : "pending");
}

function differenceRow(host: Whole<Host>, difference: Change | HostProblem, index: number): Child {
  const { name } = host.metadata;
  const subject = `${difference.area} ${difference.target}`;
  const cells = (state: Child, what: string, detail: string): Child =>
    row(`${name} ${index}`, [memberLink(name), state, spaced(tag("span.text", what), quiet(detail))]);
  if ("action" in difference) return cells(keptBackBy(host), `${difference.action} ${subject}`, difference.detail);
  const state = difference.waiting ? badge("working", "waiting") : badge("failing", "failing");
  return cells(state, subject, difference.message);
}

/** Says what the filter keeps out of a section, so that an empty one is not taken for good news. */
function hiddenByFilter(route: Route, amount: number, noun: string): Child {
  if (amount === 0) return undefined;
  return tag(
    "p.empty",
    `The filter hides ${count(amount, noun)}. `,
    link(linkWithoutFilter(route), "Clear the filter"),
  );
}

/** A silent host's last report may no longer be true. */
const isSilent = ({ host }: FleetMember): boolean =>
  host !== undefined && conditionOf(host, CONNECTED)?.status !== ConditionStatus.TRUE;

/** Says that there is no drift, but only of the hosts that can report. */
function noDifferences(route: Route, members: readonly FleetMember[]): Child {
  const silent = members.filter(isSilent);
  if (silent.length > 0 && silent.length === members.length) return undefined;
  const which = `${isFiltered(route) ? "matching " : ""}${silent.length > 0 ? "connected " : ""}host`;
  return tag("p.empty", `No ${which} reports a difference from its profiles.`);
}

function unknownDrift(members: readonly FleetMember[]): Child {
  const names = members.filter(isSilent).map(({ name }) => name);
  const agents = names.length === 1 ? "its agent is" : "their agents are";
  return names.length > 0 && tag("p.empty", `Drift on ${listSome(names)} is unknown while ${agents} silent.`);
}

function differencesOf(route: Route, { all, matching }: DriftScope): Child {
  const differences = matching.flatMap(({ host }) => {
    if (host === undefined) return [];
    return [...host.status.problems, ...host.status.pending].map((difference, index) => ({ host, difference, index }));
  });
  const { shown, pager } = paged(route, "differences", differences, ROWS_PER_PAGE);
  const rows = shown.map(({ host, difference, index }) => differenceRow(host, difference, index));
  return [
    rows.length > 0 ? [table(["Host", "State", "Difference"], rows), pager] : noDifferences(route, matching),
    unknownDrift(matching),
    hiddenByFilter(route, all.filter(differs).length - matching.filter(differs).length, "drifted host"),
  ];
}

function repairsOn(members: readonly FleetMember[], repairs: readonly Event[]): Event[] {
  const hosts = new Set(members.map(({ host }) => host?.metadata.uid));
  return repairs.filter(({ subject }) => subject && hosts.has(subject.uid));
}

function repairsOf(route: Route, { all, matching }: DriftScope, repairs: readonly Event[]): Child {
  const own = repairsOn(matching, repairs);
  const { shown, pager } = paged(route, "repairs", own, ROWS_PER_PAGE);
  const rows = shown.map((event) =>
    row(String(event.id), [memberLink(event.subject?.name ?? ""), timeOf(event), tag("span.text", event.message)]),
  );
  const none = isFiltered(route) ? "No matching host was repaired recently." : "No recent repairs.";
  return [
    rows.length > 0 ? [table(["Host", "When", "Repair"], rows), pager] : tag("p.empty", none),
    hiddenByFilter(route, repairsOn(all, repairs).length - own.length, "repair"),
  ];
}

export function driftSections(route: Route, scope: DriftScope, repairs: readonly Event[]): Child {
  return [section("Drift", differencesOf(route, scope)), section("Drift repaired", repairsOf(route, scope, repairs))];
}
