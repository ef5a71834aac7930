import type { UnitStatus } from "./unit-status.js";

/** `interrupt` ends the command, such as ExecStop, that systemd waits for. */
export type UnitAction = "start" | "stop" | "restart" | "enable" | "disable" | "interrupt";

/** With `detach`, a start, stop or restart that takes more than a moment is left to systemd. */
export type ActOptions = Readonly<{ detach?: boolean }>;

export interface ServiceManager {
  /** False where systemd does not run, as in most containers. No unit is active there. */
  available(): boolean;
  /** One for each name, in order. A unit that does not exist is inactive. */
  observe(units: readonly string[]): Promise<UnitStatus[]>;
  act(action: UnitAction, unit: string, options?: ActOptions): Promise<void>;
  /** Makes systemd read its unit files again. */
  reload(): Promise<void>;
  /** A path that exists while the unit is active. */
  markerOf(unit: string): string;
  /** The last lines that the unit's own programs have logged since then. */
  recentLogs(unit: string, sinceMs: number): Promise<string>;
  /** Whether a condition has skipped the unit since then. It can tell even if systemd has forgotten the unit. */
  wasSkipped(unit: string, sinceMs: number): Promise<boolean>;
  /** Whether its start has been called off since then, as a unit that it needs has failed. Simulated units need none. */
  lackedDependency?(unit: string, sinceMs: number): Promise<boolean>;
}
