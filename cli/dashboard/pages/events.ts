import type { Event } from "../../../libs/api/index.js";
import type { Kind } from "../../../libs/api/kinds.js";
import { isFailure } from "../../../libs/api/reasons.js";
import { formatTime } from "../../../libs/base/text.js";
import { age } from "../../output/columns.js";
import type { FleetSource } from "../fleet.js";
import { badge, type Child, quiet, section, spaced, tag } from "./elements.js";
import { paged } from "./paging.js";
import type { Route } from "./route.js";
import { labelled, row, table } from "./table.js";

const EVENTS_PER_PAGE = 10;

/**
 * Returns the latest events about resources of these kinds and this name, newest first, or undefined if some could not
 * be read.
 */
export async function eventsAbout(
  source: FleetSource,
  subjectKinds: readonly Kind[],
  name: string,
): Promise<Event[] | undefined> {
  const lists = await Promise.all(subjectKinds.map((kind) => source.eventsOf(kind, name)));
  if (lists.includes(undefined)) return undefined;
  return lists.flatMap((list) => list ?? []).sort((a, b) => b.id - a.id);
}

export function timeOf({ time }: Event): Child {
  return time && spaced(`${age(time)} ago`, tag("time.quiet", formatTime(time)));
}

function eventRow(event: Event): Child {
  const { id, reason, warning, actor, message } = event;
  const what = warning ? badge(isFailure(reason) ? "failing" : "resting", reason) : tag("b", reason);
  return row(String(id), [what, labelled("by", actor), timeOf(event), quiet(message)]);
}

export function eventsSection(route: Route, events: readonly Event[] | undefined): Child {
  if (events === undefined) return section("Events", tag("p.empty", "The events have not been read yet."));
  if (events.length === 0) return section("Events", tag("p.empty", "No recent events."));
  const { shown, pager } = paged(route, "events", events, EVENTS_PER_PAGE);
  return section("Events", table(["Event", "By", "When", "Message"], shown.map(eventRow)), pager);
}
