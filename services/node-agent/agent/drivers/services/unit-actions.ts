// Starts and stops units without waiting for a slow one. The notes record each start that has yet to succeed.

import { deepEqual } from "fast-equals";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { WaitError } from "../driver.js";
import type { Notes, PendingStart } from "../host/notes.js";
import { hasCrashed } from "../host/unit-status.js";
import { withEntry } from "../with-entry.js";
import { findUnits, type UnitSystem } from "./units.js";

export const DEPENDENCY_FAILED = "cannot start it: a unit that it needs has failed";

/** `ranIn` is the id of the boot in which the unit has done its work or been skipped. */
export type StartNotes = Readonly<{ pending?: PendingStart | undefined; ranIn?: string | undefined }>;

/** Replaces what is noted of the unit's starts. */
export async function recordStart(notes: Notes, unit: string, { pending, ranIn }: StartNotes): Promise<void> {
  const { pendingStarts = {}, ranOnceIn = {} } = notes.values;
  if (deepEqual(entryOf(pendingStarts, unit), pending) && entryOf(ranOnceIn, unit) === ranIn) return;
  await notes.change((values) => ({
    pendingStarts: withEntry(values.pendingStarts, unit, pending),
    ranOnceIn: withEntry(values.ranOnceIn, unit, ranIn),
  }));
}

async function describeCrash(
  { services }: UnitSystem,
  unit: string,
  failure: string,
  sinceMs: number,
): Promise<string> {
  const logs = await services.recentLogs(unit, sinceMs);
  return logs ? `${logs} (${failure})` : failure;
}

/** Resolves to why the start that oakum began earlier has failed, if it has. */
async function earlierFailure(system: UnitSystem, unit: string): Promise<string | undefined> {
  const pending = entryOf(system.notes.values.pendingStarts ?? {}, unit);
  if (pending === undefined) return undefined;
  if (pending.hasFailed) return pending.failure;
  if (await system.services.lackedDependency?.(unit, pending.begunAtMs)) return DEPENDENCY_FAILED;

  const [status = { name: unit }] = await findUnits(system, [unit]);
  if (!hasCrashed(status)) return undefined;
  return `cannot start it: ${await describeCrash(system, unit, status.failure ?? "it has ended", pending.begunAtMs)}`;
}

/** Resolves once the unit has started, or has turned out to be slow. It throws if the unit does not stay up. */
export async function startUnit(
  system: UnitSystem,
  unit: string,
  action: "start" | "restart",
  reason: Pick<PendingStart, "isForLibraries"> = {},
): Promise<void> {
  const { services, kernel, notes } = system;
  const bootId = await kernel.bootId();
  const sinceMs = Date.now();
  const { isForLibraries } = { ...entryOf(notes.values.pendingStarts ?? {}, unit), ...reason };
  const pending = { bootId, begunAtMs: sinceMs, isForLibraries };
  const failure = action === "start" ? await earlierFailure(system, unit) : undefined;

  try {
    await services.act(action, unit, { detach: true });
  } catch (error) {
    const isStillRunning = (await findUnits(system, [unit])).some(({ run }) => run);
    if (!(error instanceof WaitError || isStillRunning)) {
      await recordStart(notes, unit, { pending: { ...pending, failure: messageOf(error), hasFailed: true } });
    }
    throw error;
  }

  const [status = { name: unit }] = await findUnits(system, [unit]);
  if (status.transition) return recordStart(notes, unit, { pending: { ...pending, failure } });
  const hasEndedWell =
    status.isIdle && (status.oneTime !== undefined || status.skipped || (await services.wasSkipped(unit, sinceMs)));
  await recordStart(notes, unit, { ranIn: hasEndedWell ? bootId : undefined });

  // A unit that is not declared to run may well end after a restart, as a kubelet does before its host has joined.
  if (status.run || hasEndedWell || action === "restart") return;
  if (status.failure)
    throw new Error(`it does not stay up: ${await describeCrash(system, unit, status.failure, sinceMs)}`);
  throw new Error("it ends as soon as it is started; if it is meant to, give its unit Type=oneshot");
}

export async function stopUnit({ services, notes }: UnitSystem, unit: string): Promise<void> {
  await services.act("stop", unit, { detach: true });
  await recordStart(notes, unit, {});
}
