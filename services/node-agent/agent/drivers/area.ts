// What the agent needs to know about an area of a profile. `system/areas.ts` has the table of all areas.
import { type HostProfileSpec, Presence } from "../../../../libs/api/index.js";
import type { Driver } from "./driver.js";
import type { BaseSystem } from "./host/base-system.js";
import type { HubProbe } from "./host/hub-probe.js";
import type { NoteValues } from "./host/notes.js";

/**
 * The drivers of one pipeline run in order, and the pipelines run side by side. The firewall and the pod network have
 * their own, so that no slow install can delay them.
 */
export type PipelineName = "firewall" | "software";

/** How an area is put back as it was when a host that was lent to a machine is given back. */
export type Baseline<Value, System> = Readonly<{
  /**
   * Runs before the host converges on `declared`. Returns `recorded`, extended by a declaration of how the host is now
   * for each entry that has none yet.
   */
  record: (system: System, declared: Value, recorded: Value) => Promise<Value>;
  /** Returns the declaration that puts the host back. What is still declared wins. `baseline` has all areas. */
  restore: (system: System, declared: Value, recorded: Value, baseline: HostProfileSpec) => Value | Promise<Value>;
}>;

/** The names of things that stay on a host without the agent, by a noun such as `package`. */
export type LeftoversByNoun = Record<string, readonly string[]>;

/** `Value` is the type of the area's field in a profile. */
export type HostArea<Value, System = BaseSystem> = Readonly<{
  pipeline: PipelineName;
  /** Returns the area's drivers in the order in which they run. With no hub, as in a plan, there is no `probeHub`. */
  createDrivers: (system: System, probeHub: HubProbe | undefined) => Driver[];
  /** Whether a host goes back to the area's earlier declaration when a change fails its trial, or keeps the new one. */
  onFailedTrial: "revert" | "keep";
  /** With "none", the drivers alone decide what becomes of entries that are no longer declared. */
  baseline: Baseline<Value, System> | "none";
  /**
   * Lists what the area leaves on the host when the agent is removed. The `files` area lists all drivers' own files.
   */
  leftovers: (declared: Value, notes: Readonly<NoteValues>) => LeftoversByNoun;
}>;

/** Returns the keys of `declared` that the baseline lacks so far. */
export function unrecordedKeys(declared: object, recorded: object): string[] {
  return Object.keys(declared).filter((key) => !Object.hasOwn(recorded, key));
}

/** Returns the keys of the entries that are not declared absent. */
export function presentKeys(entries: Readonly<Record<string, { state: Presence }>>): string[] {
  return Object.keys(entries).filter((key) => entries[key]?.state !== Presence.ABSENT);
}

/** A baseline's `restore` for an area in which an unspecified state marks what no declaration can put back. */
export function restoreDeclarable<Entry extends { state: Presence }>(
  _system: unknown,
  declared: Record<string, Entry>,
  recorded: Record<string, Entry>,
): Record<string, Entry> {
  const declarable = Object.entries(recorded).filter(([, { state }]) => state !== Presence.UNSPECIFIED);
  return { ...Object.fromEntries(declarable), ...declared };
}
