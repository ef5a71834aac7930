// A host can be lent to a machine, and is put back as it was when the loan ends. During the loan, the agent records how
// it finds each thing before it first changes it. That baseline has the form of a profile, so putting the host back is
// an ordinary convergence on it.

import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { Assignment, HostProfileSpec } from "../../../libs/api/index.js";
import type { ProfileArea } from "../../../libs/api/profile-areas.js";
import { replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { discardOriginals } from "./drivers/files/originals.js";
import { HOST_AREA_NAMES, HOST_AREAS } from "./system/areas.js";
import type { HostSystem } from "./system/host-system.js";

const BASELINE_FILE = "loan.binpb";

type BaselineInput = Readonly<{ system: HostSystem; declared: HostProfileSpec; recorded: HostProfileSpec }>;

async function recordArea<Area extends ProfileArea>(
  area: Area,
  { system, declared, recorded }: BaselineInput,
): Promise<HostProfileSpec[Area]> {
  const { baseline } = HOST_AREAS[area];
  return baseline === "none" ? recorded[area] : baseline.record(system, declared[area], recorded[area]);
}

async function restoreArea<Area extends ProfileArea>(
  area: Area,
  { system, declared, recorded }: BaselineInput,
): Promise<HostProfileSpec[Area]> {
  const { baseline } = HOST_AREAS[area];
  return baseline === "none" ? declared[area] : baseline.restore(system, declared[area], recorded[area], recorded);
}

/** Returns the baseline, extended by whatever is declared for the first time. */
async function extendBaseline(input: BaselineInput): Promise<HostProfileSpec> {
  const baseline = { ...input.recorded };
  for (const area of HOST_AREA_NAMES) Object.assign(baseline, { [area]: await recordArea(area, input) });
  return baseline;
}

/** Returns the state that puts the host back. */
async function restoringState(input: BaselineInput): Promise<HostProfileSpec> {
  const state = { ...input.declared };
  for (const area of HOST_AREA_NAMES) Object.assign(state, { [area]: await restoreArea(area, input) });
  return state;
}

/**
 * Brings the stored baseline up to date with a new assignment. Resolves to the assignment to converge on, which differs
 * from the given one only while the host is being given back.
 */
export async function trackBaseline(assignment: Assignment, system: HostSystem, stateDir: string): Promise<Assignment> {
  const { loan, returning, state: declared = HostProfileSpec.create() } = assignment;
  const path = join(stateDir, BASELINE_FILE);
  const storedBytes = await unlessMissing(readFile(path));
  const stored = storedBytes && Assignment.decode(storedBytes);
  const isSameLoan = stored?.loan === loan;

  if (!isSameLoan) await discardOriginals(system);
  if (loan === "") {
    if (storedBytes) await rm(path);
    return assignment;
  }

  const recorded = isSameLoan && stored.state ? stored.state : HostProfileSpec.create();
  const input = { system, declared, recorded };
  if (returning) return { ...assignment, state: await restoringState(input) };

  const extended = Assignment.fromPartial({ loan, state: await extendBaseline(input) });
  const bytes = Assignment.encode(extended).finish();
  if (!storedBytes?.equals(bytes)) await replaceFile(path, bytes);
  return assignment;
}
