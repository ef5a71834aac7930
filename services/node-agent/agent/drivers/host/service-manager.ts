import type { UnitStatus } from "./unit-status.js";

/** `interrupt` ends the command, such as ExecStop, that systemd waits for. */
export type UnitAction = "start" | "stop" | "restart" | "enable" | "disable" | "interrupt";

/** The actions that leave a unit running or not running, as it is. */
export type UnitAdjustment = "reload" | "mask" | "unmask";

/** With `detach`, a start, stop or restart that takes more than a moment is left to systemd. */
export type ActOptions = Readonly<{ detach?: boolean }>;

/** What the drivers need of systemd. */
export interface ServiceManager {
  /** Returns false where systemd does not run, as in most containers. No unit is active there. */
  available(): boolean;
  /** Resolves to one status for each name, in order. A unit that does not exist is inactive. */
  observe(units: readonly string[]): Promise<UnitStatus[]>;
  act(action: UnitAction | UnitAdjustment, unit: string, options?: ActOptions): Promise<void>;
  /** Makes systemd read its unit files again. */
  reload(): Promise<void>;
  /** Returns a path that exists while the unit is active, provided that systemd has run a program for it. */
  markerOf(unit: string): string;
  /** Resolves to the last lines that the unit's own programs have logged since the given time. */
  recentLogs(unit: string, sinceMs: number): Promise<string>;
  /**
   * Whether a condition has skipped the unit since the given time. This works even if systemd has forgotten the unit.
   */
  wasSkipped(unit: string, sinceMs: number): Promise<boolean>;
  /**
   * Whether the unit's start was cancelled since the given time because a dependency failed. Simulated units have none.
   */
  lackedDependency?(unit: string, sinceMs: number): Promise<boolean>;
}
