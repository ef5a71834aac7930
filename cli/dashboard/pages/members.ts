import { HELD, reasonOf } from "../../../libs/api/conditions.js";
import { describeHold } from "../../../libs/model/profile/holds.js";
import { age } from "../../output/columns.js";
import { addressesOf, clusterOf, type FleetMember, holdOf } from "../fleet.js";
import { badge, type Child, link, section, spaced, tag } from "./elements.js";
import { paged } from "./paging.js";
import { linkTo, type Route } from "./route.js";
import { remedy, simulatedBadge, stateBadge, stateMessage } from "./state.js";
import { labelled, row, table } from "./table.js";

export const MEMBERS_PER_PAGE = 25;
export const MEMBER_HEADINGS = ["Name", "State", "Version", "Zone", "Address", "Note"];
const HOLDS_PER_PAGE = 10;

export const memberLink = (name: string): Child => link(linkTo({ machine: name }), name);

const heldBadge = ({ host }: FleetMember): Child => badge("resting", host?.status.hold ? "Held" : "Hold requested");

/**
 * Shows a hold that the member's state does not: either something else is wrong too, or the agent has not obeyed it
 * yet.
 */
export function holdBadge(member: FleetMember): Child {
  if (holdOf(member) === undefined || reasonOf(member.entry.resource) === HELD) return undefined;
  return heldBadge(member);
}

function notesOn(member: FleetMember): Child {
  const { entry, host } = member;
  const hold = holdOf(member);
  const lines = [
    stateMessage(entry.resource),
    ...member.waits.map(({ message }) => message),
    hold && holdBadge(member) && describeHold(hold),
    ...(host?.status.warnings ?? []).map((warning) => `warning: ${warning}`),
  ];
  return [[...new Set(lines)].map((line) => line && tag("p.quiet.text", line)), remedy(entry)];
}

export function memberRow(member: FleetMember, selector?: string): Child {
  const { name, entry, machine, host } = member;
  const cells = [
    memberLink(name),
    spaced(stateBadge(entry.resource), holdBadge(member), simulatedBadge(entry)),
    machine?.status.version || host?.status.facts?.os,
    labelled("zone", machine?.status.zone),
    addressesOf(member)[0],
    notesOn(member),
  ];
  return row(name, cells, selector);
}

/** Lists members, or renders nothing if there are none. `list` names the list's page number in the address. */
export function membersSection(
  route: Route,
  title: string,
  list: string,
  members: readonly FleetMember[],
  pageSize = MEMBERS_PER_PAGE,
): Child {
  const { shown, pager } = paged(route, list, members, pageSize);
  const rows = shown.map((member) => memberRow(member));
  return rows.length > 0 && section(title, table(MEMBER_HEADINGS, rows), pager);
}

function holdRow(member: FleetMember): Child {
  const hold = holdOf(member);
  if (hold === undefined) return undefined;
  const cluster = clusterOf(member.entry.resource);
  return row(member.name, [
    memberLink(member.name),
    heldBadge(member),
    cluster && link(linkTo({ cluster }), cluster),
    tag("span.quiet", `${age(hold.since)} ago`),
    tag("span.text", describeHold(hold)),
  ]);
}

export function holdsSection(route: Route, members: readonly FleetMember[]): Child {
  const { shown, pager } = paged(route, "holds", members.filter(holdOf), HOLDS_PER_PAGE);
  const headings = ["Host", "State", "Cluster", "Since", "Reason"];
  return shown.length > 0 && section("Held hosts", table(headings, shown.map(holdRow)), pager);
}
