// Reads the output of `systemctl show`, which has one paragraph for each unit.
import type { Transition, UnitStatus } from "../host/unit-status.js";

const UNIT_TYPE = /\.(service|socket|timer|path|mount|automount|swap|target)$/;

export const fullName = (unit: string): string => (UNIT_TYPE.test(unit) ? unit : `${unit}.service`);

const shortName = (unit: string): string => unit.replace(/\.service$/, "");

export const STATUS_PROPERTIES = [
  "Id",
  "LoadState",
  "ActiveState",
  "SubState",
  "UnitFileState",
  "InvocationID",
  "MainPID",
  "Job",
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

const integerOf = (text: string): number => Number(/^\d{1,15}$/.exec(text)?.[0] ?? 0);

/** systemd counts in microseconds. */
const timeMsOf = (text: string): number => integerOf(text) / 1000;

const unitsIn = (text: string): string[] => text.split(" ").filter(Boolean).map(shortName);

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

function statusOf(property: Properties, nowMs: number): UnitStatus {
  const activeState = property("ActiveState");
  const fileState = property("UnitFileState");
  // A unit between two failed attempts counts as activating, but is not running.
  const awaitsRestart = property("SubState").startsWith("auto-restart");
  const hasRun = /^(active|reloading|refreshing|activating)$/.test(activeState) && !awaitsRestart;
  const transition = awaitsRestart ? undefined : transitionOf(property);
  const isIdle = activeState === "inactive" && transition === undefined;
  const hasUnmetCondition = property("ConditionResult") === "no" && property("ConditionTimestampMonotonic") !== "0";
  const skipped = isIdle && (hasUnmetCondition || property("Result") === "exec-condition");
  const hasSucceeded = property("ExecMainExitTimestampMonotonic") !== "0" && property("ExecMainStatus") === "0";
  // One that remains after its exit is inactive only because somebody has stopped it.
  const hasEnded = isIdle && hasSucceeded && property("RemainAfterExit") === "no";
  const isPulledIn = ["WantedBy", "RequiredBy", "BoundBy", "TriggeredBy"].some((name) => property(name) !== "");
  return {
    name: shortName(property("Id")),
    run: hasRun ? { id: property("InvocationID"), pid: integerOf(property("MainPID")) } : undefined,
    enabled: fileState === "enabled" ? true : /^(disabled|enabled-runtime)$/.test(fileState) ? false : undefined,
    masked: fileState.startsWith("masked"),
    missing: property("LoadState") === "not-found",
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

/** When a unit began to start or to stop, on the monotonic clock, and the paths that its definition names. */
export function parseTransition(output: string, kind: Transition["kind"]): { beganAtMs: number; paths: string[] } {
  const property = propertiesOf(output);
  const began = kind === "starting" ? "InactiveExitTimestampMonotonic" : "StateChangeTimestampMonotonic";
  const words = FILE_PROPERTIES.flatMap((name) => property(name).split(/[\s=;]/));
  return { beganAtMs: timeMsOf(property(began)), paths: [...new Set(words.filter((word) => word.startsWith("/")))] };
}
