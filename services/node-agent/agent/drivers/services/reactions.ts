// The restarts and reloads that follow when a file, a link or a download changes.
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { Blocked, DeclarationSelector, Goal, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import type { Notes } from "../host/notes.js";
import { hasChecks } from "../probes/probes.js";
import { findUnits, unitsInUse } from "./units.js";
import { unknownRestarts } from "./unknown-units.js";

export type Reactions = Readonly<{ restart: readonly string[]; reload: readonly string[] }>;
export const NO_REACTIONS: Reactions = { restart: [], reload: [] };

export type ReactionSystem = Pick<BaseSystem, "services" | "packages" | "notes">;

/** Adds what follows a change to its summary. */
export function describeWithReactions(summary: string, { restart, reload }: Reactions): string {
  const restarts = restart.length > 0 ? `then restart ${restart.join(", ")}` : "";
  const reloads = reload.length > 0 ? `then reload ${reload.join(", ")}` : "";
  return [summary, restarts, reloads].filter(Boolean).join("; ");
}

/** Makes a change, and leaves its restarts and reloads in the notes for the drivers of services. */
export function withReactions(
  notes: Notes,
  { restart, reload }: Reactions,
  change: () => Promise<void>,
): Promise<void> {
  return notes.addBefore("pendingRestarts", restart, () => notes.addBefore("pendingReloads", reload, change));
}

/** Says which permit a change needs. `runningUnits` has at least those of its units that run. */
export function riskOf(
  { restart, reload }: Reactions,
  runningUnits: readonly string[],
  declaration: DeclarationSelector,
  goal: Goal,
): Pick<Step, "disruption" | "waves"> {
  const interrupted = restart.filter((unit) => runningUnits.includes(unit));
  if (interrupted.some(isNodeCritical)) return { disruption: "each-time" };
  if (interrupted.length > 0) return { disruption: declaration };
  // A program may read a file without being restarted, so the change goes out in waves wherever harm could be seen.
  return hasChecks(goal) || reload.some((unit) => runningUnits.includes(unit)) ? { waves: declaration } : {};
}

export function runningUnitsAmong(system: ReactionSystem, all: readonly Reactions[]): Promise<string[]> {
  return unitsInUse(system, [...new Set(all.flatMap(({ restart, reload }) => [...restart, ...reload]))]);
}

/**
 * Reports each change whose units do not exist or cannot reload. Such a change is not made, because afterwards nothing
 * would differ, and correcting the profile would then restart nothing.
 */
export async function impossibleReactions(
  system: ReactionSystem,
  goal: Goal,
  byTarget: ReadonlyMap<string, Reactions>,
): Promise<Blocked[]> {
  const listsOf = (name: keyof Reactions): Map<string, readonly string[]> =>
    new Map([...byTarget].map(([target, own]) => [target, own[name]]));
  const unknown = [
    ...(await unknownRestarts(system, goal, listsOf("restart"))),
    ...(await unknownRestarts(system, goal, listsOf("reload"), "reload")),
  ];
  if (goal.returning) return unknown;

  const units = [...new Set([...listsOf("reload").values()].flat())];
  const statuses = await findUnits(system, units);
  const unable = units.filter((_, index) => statuses[index]?.cannotReload);
  const cannotReload = [...byTarget].flatMap(([target, { reload }]) => {
    const unit = reload.find((each) => unable.includes(each));
    return unit === undefined
      ? []
      : { target, message: `${unit} has no way to reload; name it under restart`, needsCorrection: true };
  });
  return [...unknown, ...cannotReload];
}

/** Completes the step of a single link or download, or reports why its reactions are impossible. */
export async function stepWithReactions(
  system: ReactionSystem,
  goal: Goal,
  { step, reactions, declaration }: Readonly<{ step: Step; reactions: Reactions; declaration: DeclarationSelector }>,
): Promise<Step | Blocked> {
  // A removal may be that of the unit itself.
  const [blocked] =
    step.action === "remove" ? [] : await impossibleReactions(system, goal, new Map([[step.target, reactions]]));
  if (blocked) return blocked;
  return {
    ...step,
    detail: describeWithReactions(step.detail, reactions),
    ...riskOf(reactions, await runningUnitsAmong(system, [reactions]), declaration, goal),
    async apply(allowed): Promise<void> {
      await withReactions(system.notes, reactions, () => step.apply(allowed));
      if (step.target.includes("/systemd/system/")) await system.services.reload();
    },
  };
}
