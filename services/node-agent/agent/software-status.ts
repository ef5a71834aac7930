// The part of a host's status that shows its pinned packages and its software slots.

import { deepEqual } from "fast-equals";
import { type HostProfileSpec, type HostStatus, Presence, type SlotStatus, Swap } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import { compileSlots } from "../../../libs/model/profile/slots.js";
import type { HostObservation } from "./drivers/driver.js";
import type { NoteValues } from "./drivers/host/notes.js";
import type { PassResult } from "./pipeline.js";
import type { HostSystem } from "./system/host-system.js";

export type SoftwareStatus = Pick<HostStatus, "packages" | "software">;

/** A host cannot say which version a running service was started from, so each run is noted when it is first seen. */
async function trackRunningVersions(
  state: HostProfileSpec,
  { versions, runs }: HostObservation,
  { notes, kernel }: HostSystem,
): Promise<Map<string, string>> {
  const known = notes.values.runningVersions ?? {};
  const current: NonNullable<NoteValues["runningVersions"]> = {};

  for (const [name, { restart }] of Object.entries(state.packages)) {
    const run = runs?.get(restart[0] ?? name);
    if (run === undefined) continue;

    const earlier = entryOf(known, name);
    if (earlier?.run === run.id) {
      current[name] = earlier;
    } else {
      const version = (await kernel.runsReplacedProgram(run.pid)) ? undefined : versions?.get(name);
      current[name] = { run: run.id, version: version ?? "unknown" };
    }
  }

  if (runs && !deepEqual(current, known)) await notes.change(() => ({ runningVersions: current }));
  return new Map(Object.entries(current).map(([name, { version }]) => [name, version]));
}

/** `entries` are what the slot compiles to. */
function slotStatus(entries: HostProfileSpec, { observed, problems, pending }: PassResult): SlotStatus {
  const differences = [...problems, ...pending];

  function areaMatches(area: string): boolean {
    return !differences.some((difference) => difference.area === area);
  }

  /** A difference with no target concerns the whole area. */
  function targetsMatch(area: string, declared: object): boolean {
    const differing = differences.filter((difference) => difference.area === area).map(({ target }) => target);
    return Object.keys(declared).every((target) => !differing.includes(target) && !differing.includes(""));
  }

  if (entries.hostname) {
    return { desired: entries.hostname, observed: observed.hostname ?? "", matches: areaMatches("hostname") };
  }
  if (entries.swap) {
    const desired = entries.swap === Swap.ENABLED ? "enabled" : "disabled";
    return { desired, observed: observed.swap ?? "", matches: areaMatches("swap") };
  }

  const [name = "", wanted] = Object.entries(entries.packages)[0] ?? [];
  return {
    desired: wanted?.state === Presence.ABSENT ? "absent" : wanted?.version || "present",
    observed: observed.versions?.get(name) || "absent",
    matches:
      targetsMatch("package", entries.packages) &&
      targetsMatch("file", entries.files) &&
      targetsMatch("service", entries.services) &&
      targetsMatch("sysctl", entries.sysctls),
  };
}

export async function softwareStatus(
  state: HostProfileSpec,
  result: PassResult,
  system: HostSystem,
): Promise<SoftwareStatus> {
  const running = await trackRunningVersions(state, result.observed, system);
  const status: SoftwareStatus = { packages: {}, software: {} };

  for (const [name, { version: wanted }] of Object.entries(state.packages)) {
    if (wanted === "") continue;
    const installed = result.observed.versions?.get(name) ?? "";
    status.packages[name] = { wanted, installed, running: running.get(name) ?? "" };
  }
  for (const [name, entries] of compileSlots(state.software)) status.software[name] = slotStatus(entries, result);
  return status;
}
