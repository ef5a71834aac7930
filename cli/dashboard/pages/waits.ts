import { type Cause, type Reference, Wait } from "../../../libs/api/index.js";
import { type Entry, kinds } from "../../../libs/api/kinds.js";
import { age } from "../../output/columns.js";
import type { FleetSource } from "../fleet.js";
import { badge, type Child, link, quiet, section, spaced, tag } from "./elements.js";
import { paged } from "./paging.js";
import { linkTo, type Route } from "./route.js";
import { toneOfReason } from "./state.js";

/** Each costs a call of Why. */
const SUBJECTS_PER_PAGE = 5;

function subjectOf({ kind, name }: Reference): Child {
  if (kind === kinds.cluster.name) return [`${kind} `, link(linkTo("cluster", name), name)];
  const hasPage = kind === kinds.machine.name || kind === kinds.host.name;
  return [`${kind} `, hasPage ? link(linkTo("machine", name), name) : name];
}

function waitOf({ subject, reason, message, release, since, resting }: Wait): Child {
  const title = spaced(
    badge(toneOfReason(reason, resting), reason),
    tag("span", subject && subjectOf(subject)),
    since && quiet(`for ${age(since)}`),
  );
  return [
    tag("p", title),
    tag("p.text", message),
    release && tag("p.release.text", tag("b", "To release it: "), release),
  ];
}

function item([first, ...deeper]: readonly Cause[]): Child {
  const [wait = Wait.create(), next] = [first?.wait, deeper[0]?.wait];
  // A machine often only repeats its host, which also knows the release.
  const isEcho = !wait.release && wait.message === next?.message && wait.subject?.name === next.subject?.name;
  const hasOneCause = deeper.filter(({ depth }) => depth === deeper[0]?.depth).length === 1;
  return isEcho && hasOneCause ? item(deeper) : tag("li", waitOf(wait), nested(deeper));
}

/** Why answers with a flat list, in which each wait is followed by its deeper causes. */
function nested(causes: readonly Cause[]): Child {
  const starts = causes.flatMap(({ depth }, index) => (depth <= (causes[0]?.depth ?? 0) ? [index] : []));
  const items = starts.map((start, place) => item(causes.slice(start, starts[place + 1])));
  return items.length > 0 && tag("ul", items);
}

export async function waitsSection(source: FleetSource, route: Route, subjects: readonly Entry[]): Promise<Child> {
  const { shown, pager } = paged(route, "waits", subjects, SUBJECTS_PER_PAGE);
  const causes = (await Promise.all(shown.map((entry) => source.causesOf(entry)))).flat();
  return (causes.length > 0 || pager) && section("Waiting", nested(causes), pager);
}
