import { ServiceState } from "../../../../../libs/api/index.js";
import type { UnitAction } from "../host/service-manager.js";
import { isAtRest, type UnitStatus } from "../host/unit-status.js";

/** What is known of a unit besides its status, its declaration and whether it needs a restart. */
export type Circumstances = Readonly<{
  /** Oakum has begun to start it, and has not seen that succeed. */
  isBegun?: boolean;
  /** That start has failed. */
  hasFailed?: boolean;
  /** It is still starting or stopping, according to files that the profile has changed since. */
  isOutdated?: boolean;
}>;

function stopActions({ run, transition, awaitsRestart }: UnitStatus): UnitAction[] {
  // A unit that is between two crashes does not run, but would come back.
  return run || awaitsRestart || transition?.kind === "queued" ? ["stop"] : [];
}

function startActions(
  wanted: ServiceState | undefined,
  status: UnitStatus,
  needsRestart: boolean,
  { isBegun, hasFailed, isOutdated }: Circumstances,
): UnitAction[] {
  const mustRun = wanted === ServiceState.RUNNING;
  if (status.run) {
    const isStartingWithOldFiles = isOutdated && (mustRun || isBegun);
    return needsRestart || isStartingWithOldFiles ? ["restart"] : [];
  }
  if (status.transition) return [];

  // A restart that has failed is retried until the unit runs again.
  const isWanted = hasFailed || (mustRun && (needsRestart || !isAtRest(status)));
  if (!isWanted) return [];
  // A start would wait for the unit's RestartSec to pass.
  return status.awaitsRestart && needsRestart ? ["restart"] : ["start"];
}

/**
 * Returns the actions that a unit needs, in order. `wanted` is undefined for a unit that is only named in `restart`.
 */
export function diffUnit(
  wanted: ServiceState | undefined,
  status: UnitStatus,
  needsRestart: boolean,
  circumstances: Circumstances = {},
): UnitAction[] {
  const { enabled, transition } = status;
  // The main process is never killed, as it may be saving its data.
  const isStuck = transition?.kind === "stopping" && transition.awaitsCommand && circumstances.isOutdated;
  const actions: UnitAction[] = isStuck ? ["interrupt"] : [];
  if (wanted === ServiceState.STOPPED) {
    actions.push(...stopActions(status));
    if (enabled) actions.push("disable");
    return actions;
  }
  actions.push(...startActions(wanted, status, needsRestart, circumstances));
  if (wanted !== undefined && enabled === false) actions.push("enable");
  return actions;
}
