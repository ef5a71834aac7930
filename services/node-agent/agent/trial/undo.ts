// Records how a change finds files, links, directories, units and sysctls, and puts them back if the change fails its trial.

import { Change, type HostProfileSpec, ServiceState } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { Step } from "../drivers/driver.js";
import { pathsBackend } from "../drivers/files/paths.js";
import type { UndoNotes } from "../drivers/host/notes.js";
import { unmask } from "../drivers/services/masks.js";
import { stopUnit } from "../drivers/services/unit-actions.js";
import { observeUnit } from "../drivers/services/units.js";
import type { HostSystem } from "../system/host-system.js";

export const NOTHING_TO_UNDO: UndoNotes = { files: {}, units: {}, sysctls: {} };

async function recordFile(
  system: HostSystem,
  undo: UndoNotes,
  path: string,
  states: readonly HostProfileSpec[],
): Promise<UndoNotes> {
  const knownRestarts = entryOf(undo.files, path);
  if (knownRestarts === undefined) await system.keptFiles.keep(path);

  const declared = states.flatMap(({ files, links }) => entryOf(files, path) ?? entryOf(links, path) ?? []);
  const restarts = new Set([...(knownRestarts ?? []), ...declared.flatMap(({ restart }) => restart)]);
  const reloads = new Set([...(entryOf(undo.reloads ?? {}, path) ?? []), ...declared.flatMap(({ reload }) => reload)]);
  const files = { ...undo.files, [path]: [...restarts] };
  return reloads.size > 0 ? { ...undo, files, reloads: { ...undo.reloads, [path]: [...reloads] } } : { ...undo, files };
}

async function recordAttributes(system: HostSystem, undo: UndoNotes, path: string): Promise<UndoNotes> {
  const observed = entryOf(undo.attributes ?? {}, path) ?? (await system.open(pathsBackend).observe(path));
  if (observed === undefined) return undo;
  const { mode, owner, group } = observed;
  return { ...undo, attributes: { ...undo.attributes, [path]: { mode, owner, group } } };
}

async function recordUnit(system: HostSystem, undo: UndoNotes, { action, target }: Step): Promise<UndoNotes> {
  const { run, enabled } = await observeUnit(system, target);
  const before = entryOf(undo.units, target) ?? { ran: run !== undefined, enabled };
  const isStopped = action === "stop" || action === "disable" || action === "mask";
  return { ...undo, units: { ...undo.units, [target]: { ...before, isStopped } } };
}

async function recordSysctl(system: HostSystem, undo: UndoNotes, name: string): Promise<UndoNotes> {
  if (Object.hasOwn(undo.sysctls, name)) return undo;
  const value = await system.kernel.sysctl(name);
  return value === undefined ? undo : { ...undo, sysctls: { ...undo.sysctls, [name]: value } };
}

/**
 * Resolves to the notes with the step's target added, as it was before the trial's first step on it. `states` are the
 * states before and after the change.
 */
export async function recordBeforeStep(
  system: HostSystem,
  undo: UndoNotes,
  { area, step }: Readonly<{ area: string; step: Step }>,
  states: readonly HostProfileSpec[],
): Promise<UndoNotes> {
  if ((area === "file" || area === "directory") && step.action === "change")
    return recordAttributes(system, undo, step.target);
  if (area === "file" || area === "link") return recordFile(system, undo, step.target, states);
  if (area === "service") return recordUnit(system, undo, step);
  if (area === "sysctl" && step.action === "set") return recordSysctl(system, undo, step.target);
  return undo;
}

/** Runs one action of a rollback, and reports it as done or collects its failure. */
type AttemptUndo = (action: string, area: string, target: string, work: () => Promise<void>) => Promise<void>;

type UnitsBefore = readonly [unit: string, before: UndoNotes["units"][string]][];

async function stopNewUnits(system: HostSystem, units: UnitsBefore, attempt: AttemptUndo): Promise<void> {
  for (const [unit, before] of units) {
    const { name, missing, enabled } = await observeUnit(system, unit);
    // It is stopped even if it does not run now, because a unit that is between two crashes would come back.
    if (!before.ran && !missing) await attempt("stop", "service", unit, () => stopUnit(system, name));
    if (enabled && !before.enabled)
      await attempt("disable", "service", unit, () => system.services.act("disable", name));
  }
}

async function restoreFiles(
  system: HostSystem,
  { files, reloads = {} }: UndoNotes,
  attempt: AttemptUndo,
): Promise<void> {
  const { keptFiles, notes, services } = system;
  for (const [path, restarts] of Object.entries(files)) {
    const hasChanged = await keptFiles.hasChanged(path).catch(() => true);
    if (!hasChanged) continue;
    await notes.add("pendingRestarts", restarts);
    await notes.add("pendingReloads", entryOf(reloads, path) ?? []);
    await attempt("restore", "file", path, () => keptFiles.restore(path));
  }
  if (Object.keys(files).some((path) => path.includes("/systemd/system/"))) await services.reload();
}

async function restoreAttributes(
  system: HostSystem,
  { attributes = {} }: UndoNotes,
  attempt: AttemptUndo,
): Promise<void> {
  const paths = system.open(pathsBackend);
  for (const [path, before] of Object.entries(attributes)) {
    const observed = await paths.observe(path);
    if (observed === undefined || (await paths.compare(observed, before)).length === 0) continue;
    await attempt("restore", observed.type, path, async () => {
      await paths.setAttributes(path, before);
    });
  }
}

async function liftNewMasks(
  system: HostSystem,
  units: UnitsBefore,
  earlier: HostProfileSpec,
  attempt: AttemptUndo,
): Promise<void> {
  for (const [unit] of units) {
    const isNew =
      system.notes.values.maskedUnits.includes(unit) && entryOf(earlier.services, unit)?.state !== ServiceState.MASKED;
    if (isNew) await attempt("unmask", "service", unit, () => unmask(system, unit));
  }
}

async function restoreSysctls({ kernel }: HostSystem, { sysctls }: UndoNotes, attempt: AttemptUndo): Promise<void> {
  for (const [name, value] of Object.entries(sysctls)) {
    if ((await kernel.sysctl(name)) === value) continue;
    await attempt("restore", "sysctl", name, () => kernel.setSysctl(name, value));
  }
}

async function startStoppedUnits(system: HostSystem, units: UnitsBefore, attempt: AttemptUndo): Promise<void> {
  const { services, notes } = system;
  for (const [unit, before] of units) {
    const { name, missing, enabled, run } = await observeUnit(system, unit);
    if (before.enabled && enabled === false)
      await attempt("enable", "service", unit, () => services.act("enable", name));
    if (!before.ran || run || missing) continue;
    await attempt("start", "service", unit, () => services.act("start", name, { detach: true }));
    await notes.remove("pendingRestarts", [unit]);
  }
}

/**
 * Puts back what the notes describe, and leaves the restarts that this calls for to the next pass. It can be repeated
 * after a crash. One action that fails stops no other, and it resolves to a message for each failure.
 */
export async function undoChange(
  system: HostSystem,
  undo: UndoNotes,
  earlier: HostProfileSpec,
  onDone: (change: Change) => void,
): Promise<string[]> {
  const failures: string[] = [];
  const attempt: AttemptUndo = async (action, area, target, work) => {
    try {
      await work();
      onDone(Change.fromPartial({ action, area, target, detail: "going back" }));
    } catch (error) {
      failures.push(`cannot ${action} ${target}: ${messageOf(error)}`);
    }
  };

  // The next pass takes care of the units that the earlier state runs.
  const units = Object.entries(undo.units).filter(
    ([unit]) => entryOf(earlier.services, unit)?.state !== ServiceState.RUNNING,
  );

  // New services are stopped first, while their unit files are still there, and so that they free their ports.
  await stopNewUnits(system, units, attempt);
  await restoreFiles(system, undo, attempt);
  await restoreAttributes(system, undo, attempt);
  await restoreSysctls(system, undo, attempt);
  await liftNewMasks(system, units, earlier, attempt);
  await startStoppedUnits(system, units, attempt);
  return failures;
}
