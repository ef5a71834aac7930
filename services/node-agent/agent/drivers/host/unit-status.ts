import type { UnitRun } from "../driver.js";

/** A unit on its way up or down. `queued` has a job that waits for another unit. */
export type Transition = Readonly<{
  kind: "starting" | "stopping" | "queued";
  /** For how long this process has seen it so. */
  forMs: number;
  /** The unit's files, and the files that its commands name, which have been written since it began. */
  changedFiles: readonly string[];
  /** Whether systemd waits for a command such as ExecStop, as opposed to the main process. */
  awaitsCommand: boolean;
}>;

/** What systemd says of a unit. It forgets how an inactive unit has ended, unless another unit refers to it. */
export type UnitStatus = Readonly<{
  /** Its own name, which differs from the one that was asked for if that is an alias. */
  name?: string;
  /** Set while it is active or starting. */
  run?: UnitRun | undefined;
  /** This is undefined for a unit that has no say in whether it starts at boot. */
  enabled?: boolean | undefined;
  masked?: boolean;
  /** It has no way to read its files again while it runs. */
  cannotReload?: boolean;
  /** The host has no unit of this name. */
  missing?: boolean;
  /** systemd cannot use its file. */
  invalid?: boolean;
  /** It cannot be enabled, and no other unit starts it. */
  neverStartsAtBoot?: boolean;
  /** It is inactive, has not failed, and has no job. */
  isIdle?: boolean;
  /** systemd did not start it, as one of its conditions is not met. */
  skipped?: boolean;
  /** Set on a unit that does its work and ends. `hasRun` is about this boot. */
  oneTime?: Readonly<{ hasRun: boolean }> | undefined;
  transition?: Transition | undefined;
  /** How it has failed, such as `exit status 1`, if it is down for that reason. */
  failure?: string | undefined;
  /** It has ended, and systemd is going to start it again. */
  awaitsRestart?: boolean;
  /** How often systemd has started it again by itself. */
  restarts?: number;
  /** When it last became active, on the clock of the boot, and for how long it has stayed so. */
  lastRun?: Readonly<{ startedAtMs: number; lastedMs: number }> | undefined;
  /** The sockets, timers and paths that can start it. */
  triggers?: readonly string[];
  /** For a socket, timer or path: the units that it starts. */
  activates?: readonly string[];
  /** For a socket: its TCP ports. */
  ports?: readonly number[];
}>;

/** Whether the unit has finished starting, and has not ended. */
export function isUp({ run, transition }: UnitStatus): boolean {
  return run !== undefined && transition?.kind !== "starting";
}

/** Whether the unit is not expected to run, because it has done its one-time work or a condition has skipped it. */
export function isAtRest({ oneTime, skipped }: UnitStatus): boolean {
  return oneTime?.hasRun === true || skipped === true;
}

export function hasCrashed({ failure, awaitsRestart }: UnitStatus): boolean {
  return failure !== undefined || awaitsRestart === true;
}
