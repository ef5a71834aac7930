import type { HostProfileSpec } from "../../../../libs/api/index.js";
import type { ProfileArea } from "../../../../libs/api/profile-areas.js";
import type { LeftoversByNoun } from "../drivers/area.js";
import type { NoteValues } from "../drivers/host/notes.js";
import { HOST_AREA_NAMES, HOST_AREAS } from "./areas.js";

/** These areas matter most to someone who removes the agent, so they are listed first. */
const LISTED_FIRST: readonly ProfileArea[] = ["packages", "files", "services"];

function leftoversOfArea<Area extends ProfileArea>(
  area: Area,
  state: HostProfileSpec,
  notes: Readonly<NoteValues>,
): LeftoversByNoun {
  return HOST_AREAS[area].leftovers(state[area], notes);
}

/** Lists what stays on the host without the agent, as rows of a noun and a name. */
export function listLeftovers(state: HostProfileSpec, notes: Readonly<NoteValues>): [noun: string, name: string][] {
  const rows: [string, string][] = [];
  for (const area of new Set([...LISTED_FIRST, ...HOST_AREA_NAMES])) {
    for (const [noun, names] of Object.entries(leftoversOfArea(area, state, notes))) {
      for (const name of names.toSorted()) rows.push([noun, name]);
    }
  }
  return rows;
}
