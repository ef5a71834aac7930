import type { Health } from "../../../libs/api/conditions.js";
import { type Cause, type Reference, Wait } from "../../../libs/api/index.js";
import { type Entry, groupKinds, kinds } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import { isFailure } from "../../../libs/api/reasons.js";
import { age } from "../../output/columns.js";
import { clusterOf, type Fleet, type FleetSource } from "../fleet.js";
import { advice, badge, type Child, keyed, link, quiet, section, spaced, tag } from "./elements.js";
import { paged } from "./paging.js";
import { linkTo, linkToGroup, type Route } from "./route.js";

/** A page has few subjects, because each costs a call of Why. */
const SUBJECTS_PER_PAGE = 5;

function subjectOf(fleet: Fleet, { kind, name }: Reference): Child {
  if (kind === kinds.cluster.name) return [`${kind} `, link(linkTo({ cluster: name }), name)];
  if (kind === kinds.machine.name || kind === kinds.host.name)
    return [`${kind} `, link(linkTo({ machine: name }), name)];
  const groups = groupKinds.some((each) => each.name === kind) ? [...fleet.groupsOf.values()].flat() : [];
  const group = groups.find(({ metadata }) => metadata.name === name);
  if (group === undefined) return `${kind} ${name}`;
  const cluster = clusterOf(group);
  return ["Group ", link(linkToGroup(cluster, groupOf(group)), `${cluster}/${groupOf(group)}`)];
}

function toneOf({ reason, resting }: Wait): Health {
  if (resting) return "resting";
  return isFailure(reason) ? "failing" : "working";
}

function waitOf(fleet: Fleet, wait: Wait, console: string): Child {
  const { subject, reason, message, release, since } = wait;
  const title = spaced(
    badge(toneOf(wait), reason),
    tag("span", subject && subjectOf(fleet, subject)),
    since && quiet(`for ${age(since)}`),
  );
  const consoleEnd = console && [tag("p", quiet("Its console ends with:")), tag("p.text", tag("code", console))];
  return [tag("p", title), tag("p.text", message), advice("To release it", release), consoleEnd];
}

function item(fleet: Fleet, [first, ...deeper]: readonly Cause[]): Child {
  const wait = first?.wait ?? Wait.create();
  const next = deeper[0]?.wait;
  // A machine's wait often only repeats its host's. Then just the host's is shown, as it has the remedy too.
  const isEcho = !wait.release && wait.message === next?.message && wait.subject?.name === next.subject?.name;
  const hasOneCause = deeper.filter(({ depth }) => depth === deeper[0]?.depth).length === 1;
  if (isEcho && hasOneCause) return item(fleet, deeper);
  const key = `${wait.subject?.kind} ${wait.subject?.name} ${wait.reason}`;
  return keyed(key, tag("li", waitOf(fleet, wait, first?.console ?? ""), nested(fleet, deeper)));
}

/** Builds a tree from Why's flat list, in which each wait is followed by its deeper causes. */
function nested(fleet: Fleet, causes: readonly Cause[]): Child {
  const starts = causes.flatMap(({ depth }, index) => (depth <= (causes[0]?.depth ?? 0) ? [index] : []));
  const items = starts.map((start, place) => item(fleet, causes.slice(start, starts[place + 1])));
  return items.length > 0 && tag("ul", items);
}

export async function waitsSection(source: FleetSource, route: Route, subjects: readonly Entry[]): Promise<Child> {
  const { shown, pager } = paged(route, "waits", subjects, SUBJECTS_PER_PAGE);
  const causes = (await Promise.all(shown.map((entry) => source.causesOf(entry)))).flat();
  return (causes.length > 0 || pager) && section("Waiting", nested(source.fleet, causes), pager);
}
