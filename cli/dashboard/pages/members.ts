import type { Member } from "../fleet.js";
import { type Child, link, row, tag } from "./elements.js";
import { filtered, linkTo, type Route } from "./route.js";
import { searchText, stateCell } from "./state.js";

export const MEMBERS_PER_PAGE = 25;

export function addressesOf({ machine, host }: Member): string[] {
  return machine?.status.addresses ?? host?.status.facts?.addresses ?? [];
}

export function matchingMembers(route: Route, members: readonly Member[]): readonly Member[] {
  return filtered(route, members, (member) => {
    const { zone, version } = member.machine?.status ?? {};
    return [searchText(member.entry), zone && `zone=${zone}`, version, ...addressesOf(member)].join(" ");
  });
}

/** A member's name, the given cells, its address and its state. */
export function memberRow(selector: string, member: Member, ...cells: Child[]): Child {
  const warnings = member.host?.status.warnings ?? [];
  return row(selector, link(linkTo("machine", member.name), member.name), ...cells, addressesOf(member)[0], [
    stateCell(member.entry),
    warnings.map((warning) => tag("p.quiet.text", `warning: ${warning}`)),
  ]);
}
