// Reads the output of `systemctl show`, which has one paragraph for each unit.
import type { Transition, UnitStatus } from "../host/unit-status.js";

const UNIT_TYPE = /\.(service|socket|timer|path|mount|automount|swap|target)$/;

export function fullName(unit: string): string {
  return UNIT_TYPE.test(unit) ? unit : `${unit}.service`;
}

function shortName(unit: string): string {
  return unit.replace(/\.service$/, "");
}

export const STATUS_PROPERTIES = [
  "Id",
  "LoadState",
  "ActiveState",
  "SubState",
  "UnitFileState",
  "InvocationID",
  "MainPID",
  "Job",
  "CanReload",
  "Type",
  "RemainAfterExit",
  "Result",
  "NRestarts",
  "ConditionResult",
  "ConditionTimestampMonotonic",
  "ActiveEnterTimestampMonotonic",
  "ActiveExitTimestampMonotonic",
  "ExecMainStatus",
  "ExecMainExitTimestampMonotonic",
  "TriggeredBy",
  "Triggers",
  "Listen",
  "WantedBy",
  "RequiredBy",
  "BoundBy",
];

/** The properties that name the files which decide how a unit starts and stops. */
const FILE_PROPERTIES = [
  "FragmentPath",
  "DropInPaths",
  "EnvironmentFiles",
  "ExecStartPre",
  "ExecStart",
  "ExecStartPost",
  "ExecStop",
  "ExecStopPost",
];

export const TRANSITION_PROPERTIES = [
  ...FILE_PROPERTIES,
  "InactiveExitTimestampMonotonic",
  "StateChangeTimestampMonotonic",
];

/** Returns a property's value, which is empty if it was not printed. */
type Properties = (name: string) => string;

/** A property that is printed on several lines, such as ExecStart, is joined with spaces. */
function propertiesOf(paragraph: string): Properties {
  const values = new Map<string, string>();
  for (const line of paragraph.split("\n")) {
    const [name = ""] = line.split("=", 1);
    const value = line.slice(name.length + 1);
    values.set(name, values.has(name) ? `${values.get(name)} ${value}` : value);
  }
  return (name) => values.get(name) ?? "";
}

function integerOf(text: string): number {
  return /^\d{1,15}$/.test(text) ? Number(text) : 0;
}

/** systemd counts in microseconds. */
function timeMsOf(text: string): number {
  return integerOf(text) / 1000;
}

function unitsIn(text: string): string[] {
  return text.split(" ").filter(Boolean).map(shortName);
}

function transitionOf(property: Properties): Transition | undefined {
  const awaitsCommand = /^stop(-post)?$/.test(property("SubState"));
  const details = { forMs: 0, changedFiles: [], awaitsCommand };
  if (property("ActiveState") === "activating") return { kind: "starting", ...details };
  if (property("ActiveState") === "deactivating") return { kind: "stopping", ...details };
  return property("Job") === "" || property("ActiveState") === "reloading" ? undefined : { kind: "queued", ...details };
}

function failureOf(property: Properties): string | undefined {
  const result = property("Result");
  const status = property("ExecMainStatus");
  if (result === "success") return undefined;
  if (result === "exit-code" && status !== "0") return `exit status ${status}`;
  if (result === "signal" || result === "core-dump") return `signal ${status}`;
  return result;
}

function lastRunOf(property: Properties, nowMs: number): UnitStatus["lastRun"] {
  const startedAtMs = timeMsOf(property("ActiveEnterTimestampMonotonic"));
  const endedAtMs = timeMsOf(property("ActiveExitTimestampMonotonic"));
  if (startedAtMs === 0) return undefined;
  return { startedAtMs, lastedMs: (endedAtMs >= startedAtMs ? endedAtMs : nowMs) - startedAtMs };
}

/** Returns undefined for a unit that has no say in whether it starts at boot, such as a static one. */
function isEnabled(fileState: string): boolean | undefined {
  if (fileState === "enabled") return true;
  return fileState === "disabled" || fileState === "enabled-runtime" ? false : undefined;
}

function hasUnmetCondition(property: Properties): boolean {
  if (property("Result") === "exec-condition") return true;
  return property("ConditionResult") === "no" && property("ConditionTimestampMonotonic") !== "0";
}

function hasRunToItsEnd(property: Properties): boolean {
  const hasSucceeded = property("ExecMainExitTimestampMonotonic") !== "0" && property("ExecMainStatus") === "0";
  // A unit that remains after its exit is inactive only because somebody has stopped it.
  return hasSucceeded && property("RemainAfterExit") === "no";
}

function statusOf(property: Properties, nowMs: number): UnitStatus {
  const activeState = property("ActiveState");
  const fileState = property("UnitFileState");
  // A unit between two failed attempts counts as activating, but is not running.
  const awaitsRestart = property("SubState").startsWith("auto-restart");
  const isRunning = /^(active|reloading|refreshing|activating)$/.test(activeState) && !awaitsRestart;
  const transition = awaitsRestart ? undefined : transitionOf(property);
  const isIdle = activeState === "inactive" && transition === undefined;
  const skipped = isIdle && hasUnmetCondition(property);
  const hasEnded = isIdle && hasRunToItsEnd(property);
  const isPulledIn = ["WantedBy", "RequiredBy", "BoundBy", "TriggeredBy"].some((name) => property(name) !== "");

  return {
    name: shortName(property("Id")),
    run: isRunning ? { id: property("InvocationID"), pid: integerOf(property("MainPID")) } : undefined,
    enabled: isEnabled(fileState),
    masked: fileState.startsWith("masked"),
    missing: property("LoadState") === "not-found",
    cannotReload: property("LoadState") === "loaded" && property("CanReload") === "no",
    invalid: /^(bad-setting|error)$/.test(property("LoadState")),
    neverStartsAtBoot: fileState === "static" && !isPulledIn,
    isIdle,
    skipped,
    oneTime: property("Type") === "oneshot" ? { hasRun: skipped || hasEnded } : undefined,
    transition,
    failure: activeState === "failed" || awaitsRestart ? failureOf(property) : undefined,
    awaitsRestart,
    restarts: integerOf(property("NRestarts")),
    lastRun: lastRunOf(property, nowMs),
    triggers: unitsIn(property("TriggeredBy")),
    activates: unitsIn(property("Triggers")),
    ports: [...property("Listen").matchAll(/:(\d+) \(Stream\)/g)].map(([, port]) => Number(port)),
  };
}

/** `nowMs` is on the monotonic clock, as systemd's timestamps are. */
export function parseUnits(output: string, nowMs = 0): UnitStatus[] {
  return output
    .trim()
    .split("\n\n")
    .map((paragraph) => statusOf(propertiesOf(paragraph), nowMs));
}

/** Returns when a unit began to start or to stop, on the monotonic clock, and the paths that its definition names. */
export function parseTransition(output: string, kind: Transition["kind"]): { beganAtMs: number; paths: string[] } {
  const property = propertiesOf(output);
  const began = kind === "starting" ? "InactiveExitTimestampMonotonic" : "StateChangeTimestampMonotonic";
  const words = FILE_PROPERTIES.flatMap((name) => property(name).split(/[\s=;]/));
  return { beganAtMs: timeMsOf(property(began)), paths: [...new Set(words.filter((word) => word.startsWith("/")))] };
}
