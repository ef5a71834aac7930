import { conditionOf, DRIFTED, READY } from "../../../libs/api/conditions.js";
import type { Event, Host } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { age } from "../../output/columns.js";
import type { Member } from "../fleet.js";
import { badge, type Child, link, quiet, row, section, spaced, table, tag } from "./elements.js";
import { paged } from "./paging.js";
import { linkTo, type Route } from "./route.js";

const ROWS_PER_PAGE = 10;

export function differs({ host }: Member): boolean {
  return host !== undefined && host.status.pending.length + host.status.problems.length > 0;
}

function keptBackBy(host: Whole<Host>): Child {
  if (host.status.hold) return badge("resting", "held");
  if (conditionOf(host, READY)?.reason === DRIFTED) return badge("resting", "only observed");
  return badge("working", host.status.wantsPermit ? "needs a permit" : "pending");
}

const hostLink = (name: string): Child => link(linkTo("machine", name), name);

function differencesOf(route: Route, members: readonly Member[]): Child {
  const all = members.flatMap(({ host }) =>
    host ? [...host.status.problems, ...host.status.pending].map((difference) => ({ host, difference })) : [],
  );
  const { shown, pager } = paged(route, "differences", all, ROWS_PER_PAGE);
  const rows = shown.map(({ host, difference }) => {
    const { area, target } = difference;
    const [state, what, detail] =
      "action" in difference
        ? [keptBackBy(host), `${difference.action} ${area} ${target}`, difference.detail]
        : [
            difference.waiting ? badge("working", "waiting") : badge("failing", "failing"),
            `${area} ${target}`,
            difference.message,
          ];
    return row("tr", hostLink(host.metadata.name), state, spaced(tag("span.text", what), quiet(detail)));
  });
  if (rows.length === 0) return tag("p.empty", "No host reports a difference from its profiles.");
  return [table(["Host", "State", "Difference"], rows), pager];
}

function repairsOf(route: Route, members: readonly Member[], repairs: readonly Event[]): Child {
  const hosts = new Set(members.map(({ host }) => host?.metadata.uid));
  const own = repairs.filter(({ subject }) => subject && hosts.has(subject.uid));
  const { shown, pager } = paged(route, "repairs", own, ROWS_PER_PAGE);
  const rows = shown.map(({ subject, time, message }) =>
    row("tr", hostLink(subject?.name ?? ""), `${age(time)} ago`, tag("span.text", message)),
  );
  return rows.length > 0 ? [table(["Host", "When", "Repair"], rows), pager] : tag("p.empty", "No recent repairs.");
}

export function driftSections(route: Route, members: readonly Member[], repairs: readonly Event[]): Child {
  return [
    section("Drift", differencesOf(route, members)),
    section("Drift repaired", repairsOf(route, members, repairs)),
  ];
}
