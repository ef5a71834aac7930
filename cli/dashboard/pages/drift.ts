import { CONNECTED, conditionOf, DRIFTED, reasonOf } from "../../../libs/api/conditions.js";
import { type Change, ConditionStatus, type Event, type Host, type HostProblem } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { count, listSome } from "../../../libs/base/text.js";
import { differs, type Member } from "../fleet.js";
import { badge, type Child, link, quiet, section, spaced, tag } from "./elements.js";
import { timeOf } from "./events.js";
import { isFiltered } from "./filter.js";
import { memberLink } from "./members.js";
import { paged } from "./paging.js";
import { linkWithoutFilter, type Route } from "./route.js";
import { row, table } from "./table.js";

const ROWS_PER_PAGE = 10;

/** The members that a page covers, and those of them that its filter keeps. */
type Scope = Readonly<{ all: readonly Member[]; matching: readonly Member[] }>;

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

/** What such a host last reported may no longer be true. */
const isSilent = ({ host }: Member): boolean =>
  host !== undefined && conditionOf(host, CONNECTED)?.status !== ConditionStatus.TRUE;

/** Good news is given only of the hosts that can report. */
function noDifferences(route: Route, members: readonly Member[]): Child {
  const silent = members.filter(isSilent);
  if (silent.length > 0 && silent.length === members.length) return undefined;
  const which = `${isFiltered(route) ? "matching " : ""}${silent.length > 0 ? "connected " : ""}host`;
  return tag("p.empty", `No ${which} reports a difference from its profiles.`);
}

function unknownDrift(members: readonly Member[]): Child {
  const names = members.filter(isSilent).map(({ name }) => name);
  const agents = names.length === 1 ? "its agent is" : "their agents are";
  return names.length > 0 && tag("p.empty", `Drift on ${listSome(names)} is unknown while ${agents} silent.`);
}

function differencesOf(route: Route, { all, matching }: Scope): Child {
  const differences = matching.flatMap(({ host }) =>
    host
      ? [...host.status.problems, ...host.status.pending].map((difference, index) => ({ host, difference, index }))
      : [],
  );
  const { shown, pager } = paged(route, "differences", differences, ROWS_PER_PAGE);
  const rows = shown.map(({ host, difference, index }) => differenceRow(host, difference, index));
  return [
    rows.length > 0 ? [table(["Host", "State", "Difference"], rows), pager] : noDifferences(route, matching),
    unknownDrift(matching),
    hiddenByFilter(route, all.filter(differs).length - matching.filter(differs).length, "drifted host"),
  ];
}

function repairsOn(members: readonly Member[], repairs: readonly Event[]): Event[] {
  const hosts = new Set(members.map(({ host }) => host?.metadata.uid));
  return repairs.filter(({ subject }) => subject && hosts.has(subject.uid));
}

function repairsOf(route: Route, { all, matching }: Scope, repairs: readonly Event[]): Child {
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

export function driftSections(route: Route, scope: Scope, repairs: readonly Event[]): Child {
  return [section("Drift", differencesOf(route, scope)), section("Drift repaired", repairsOf(route, scope, repairs))];
}
