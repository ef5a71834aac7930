// Notes how a change finds files, units and sysctls, and puts them back.
import { Change, type HostProfileSpec, ServiceState } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { Step } from "../drivers/driver.js";
import type { UndoNotes } from "../drivers/host/notes.js";
import { stopUnit } from "../drivers/services/unit-actions.js";
import { observeUnit } from "../drivers/services/units.js";
import type { HostSystem } from "../system/host-system.js";

export const NOTHING_TO_UNDO: UndoNotes = { files: {}, units: {}, sysctls: {} };

/** Resolves to the notes with the step's target added. Only the first sight of a target counts. */
export async function noteBefore(
  system: HostSystem,
  undo: UndoNotes,
  { area, step }: Readonly<{ area: string; step: Step }>,
  states: readonly HostProfileSpec[],
): Promise<UndoNotes> {
  const { target } = step;
  if (area === "file") {
    const known = entryOf(undo.files, target);
    const restarts = states.flatMap(({ files }) => entryOf(files, target)?.restart ?? []);
    if (known === undefined) await system.keptFiles.keep(target);
    return { ...undo, files: { ...undo.files, [target]: [...new Set([...(known ?? []), ...restarts])] } };
  }
  if (area === "service") {
    const { run, enabled } = await observeUnit(system, target);
    const before = entryOf(undo.units, target) ?? { ran: run !== undefined, enabled };
    const isStopped = step.action === "stop" || step.action === "disable";
    return { ...undo, units: { ...undo.units, [target]: { ...before, isStopped } } };
  }
  if (area === "sysctl" && step.action === "set" && !Object.hasOwn(undo.sysctls, target)) {
    const value = await system.kernel.sysctl(target);
    if (value !== undefined) return { ...undo, sysctls: { ...undo.sysctls, [target]: value } };
  }
  return undo;
}

/**
 * Puts back what the notes describe, and leaves the restarts that this calls for to the next pass.
 * It can be repeated after a crash. One thing that fails stops no other; it resolves to those failures.
 */
export async function undoChange(
  system: HostSystem,
  undo: UndoNotes,
  earlier: HostProfileSpec,
  done: (change: Change) => void,
): Promise<string[]> {
  const { services, keptFiles, kernel, notes } = system;
  const failures: string[] = [];
  async function attempt(action: string, area: string, target: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
      done(Change.fromPartial({ action, area, target, detail: "going back" }));
    } catch (error) {
      failures.push(`cannot ${action} ${target}: ${messageOf(error)}`);
    }
  }
  // The next pass looks after the units that the earlier state runs.
  const units = Object.entries(undo.units).filter(
    ([unit]) => entryOf(earlier.services, unit)?.state !== ServiceState.RUNNING,
  );

  // New services go first, while their unit files are still there, and so that they free their ports.
  for (const [unit, was] of units) {
    const is = await observeUnit(system, unit);
    // One that is between two crashes does not count as running, but would come back.
    if (!was.ran && !is.missing) await attempt("stop", "service", unit, () => stopUnit(system, is.name));
    if (is.enabled && !was.enabled) await attempt("disable", "service", unit, () => services.act("disable", is.name));
  }
  for (const [path, restarts] of Object.entries(undo.files)) {
    if (!(await keptFiles.hasChanged(path).catch(() => true))) continue;
    await notes.add("pendingRestarts", restarts);
    await attempt("restore", "file", path, () => keptFiles.restore(path));
  }
  if (Object.keys(undo.files).some((path) => path.includes("/systemd/system/"))) await services.reload();
  for (const [name, value] of Object.entries(undo.sysctls)) {
    if ((await kernel.sysctl(name)) !== value)
      await attempt("restore", "sysctl", name, () => kernel.setSysctl(name, value));
  }
  for (const [unit, was] of units) {
    const is = await observeUnit(system, unit);
    if (was.enabled && is.enabled === false)
      await attempt("enable", "service", unit, () => services.act("enable", is.name));
    if (!was.ran || is.run || is.missing) continue;
    await attempt("start", "service", unit, () => services.act("start", is.name, { detach: true }));
    await notes.remove("pendingRestarts", [unit]);
  }
  return failures;
}
