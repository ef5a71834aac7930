import { deepEqual } from "fast-equals";
import { type HostProfileSpec, type HostStatus, Presence, type SlotStatus, Swap } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import { compileSlots } from "../../../libs/model/profile/slots.js";
import type { NoteValues } from "./drivers/host/notes.js";
import type { PassResult } from "./pipeline.js";
import type { HostSystem } from "./system/host-system.js";

export type SoftwareStatus = Pick<HostStatus, "packages" | "software">;

/** Nothing on a host says what a running service was started from, so each run is noted when it is first seen. */
async function runningVersions(
  state: HostProfileSpec,
  { versions, runs }: PassResult["observed"],
  { notes, kernel }: HostSystem,
): Promise<Map<string, string>> {
  const known = notes.values.runningVersions ?? {};
  const current: NonNullable<NoteValues["runningVersions"]> = {};
  for (const [name, { restart }] of Object.entries(state.packages)) {
    const run = runs?.get(restart[0] ?? name);
    const earlier = entryOf(known, name);
    if (run === undefined) continue;
    if (earlier?.run === run.id) current[name] = earlier;
    else {
      const version = (await kernel.runsReplacedProgram(run.pid)) ? "unknown" : (versions?.get(name) ?? "unknown");
      current[name] = { run: run.id, version };
    }
  }
  if (runs && !deepEqual(current, known)) await notes.change(() => ({ runningVersions: current }));
  return new Map(Object.entries(current).map(([name, { version }]) => [name, version]));
}

function slotStatus(entries: HostProfileSpec, { observed, problems, pending }: PassResult): SlotStatus {
  const differs = (area: string, targets?: object): boolean =>
    [...problems, ...pending].some(
      (step) => step.area === area && (!targets || !step.target || Object.hasOwn(targets, step.target)),
    );
  if (entries.hostname)
    return { desired: entries.hostname, observed: observed.hostname ?? "", matches: !differs("hostname") };
  if (entries.swap) {
    const desired = entries.swap === Swap.ENABLED ? "enabled" : "disabled";
    return { desired, observed: observed.swap ?? "", matches: !differs("swap") };
  }
  const { packages, files, services, sysctls } = entries;
  const [name = "", wanted] = Object.entries(packages)[0] ?? [];
  const areas = Object.entries({ package: packages, file: files, service: services, sysctl: sysctls });
  return {
    desired: wanted?.state === Presence.ABSENT ? "absent" : wanted?.version || "present",
    observed: observed.versions?.get(name) || "absent",
    matches: !areas.some(([area, targets]) => Object.keys(targets).length > 0 && differs(area, targets)),
  };
}

export async function softwareStatus(
  state: HostProfileSpec,
  result: PassResult,
  system: HostSystem,
): Promise<SoftwareStatus> {
  const running = await runningVersions(state, result.observed, system);
  const pinned = Object.entries(state.packages).filter(([, { version }]) => version !== "");
  const packages = pinned.map(([name, { version: wanted }]) => [
    name,
    { wanted, installed: result.observed.versions?.get(name) ?? "", running: running.get(name) ?? "" },
  ]);
  const slots = [...compileSlots(state.software)].map(([name, entries]) => [name, slotStatus(entries, result)]);
  return { packages: Object.fromEntries(packages), software: Object.fromEntries(slots) };
}
