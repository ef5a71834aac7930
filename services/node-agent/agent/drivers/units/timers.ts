// Each timer is a pair of units, `oakum-timer-NAME.timer` and the service that it starts.
import type { Duration, Timer } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { findProgram, isExecutable, tryRun } from "../../../../../libs/base/programs.js";
import { quote } from "../../../../../libs/base/text.js";
import type { HostArea } from "../area.js";
import { type Driver, type DriverPlan, planEach, type Step } from "../driver.js";
import { lookUpUser } from "../host/account-database.js";
import type { HostBackend } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import { isInPlace, type OwnFile, ownPaths, removeOwnFile, writeOwnFile } from "../host/own-files.js";
import type { UnitStatus } from "../host/unit-status.js";
import { describeCommand } from "../redaction.js";
import { commandLine, unitFile } from "./unit-files.js";

/** Finds the mistakes that would otherwise show only when the timer is first due. */
type TimerChecks = Readonly<{
  isSchedule(schedule: string): Promise<boolean>;
  isUser(name: string): Promise<boolean>;
  isProgram(name: string): boolean;
}>;

const checksBackend: HostBackend<TimerChecks> = {
  real: () => ({
    isSchedule: async (schedule) => (await tryRun(["systemd-analyze", "calendar", "--", schedule])).code === 0,
    isUser: async (name) => (await lookUpUser(name)) !== undefined,
    isProgram: (name) =>
      name.startsWith("/")
        ? isExecutable(name)
        : isExecutable(`/usr/local/bin/${name}`) || findProgram(name) !== undefined,
  }),
  simulated: () => ({ isSchedule: async () => true, isUser: async () => true, isProgram: () => true }),
};

const AREA = "timer";
const unitOf = (name: string): string => `oakum-timer-${name}`;
const inMs = (duration: Duration | undefined): string | undefined => duration && `${durationMs(duration)}ms`;

function filesOf(name: string, { schedule, run, user, timeout, randomDelay }: Timer): OwnFile[] {
  const Unit = { Description: `The timer ${name} of oakum` };
  const Service = { Type: "oneshot", User: user, TimeoutStartSec: inMs(timeout), ExecStart: commandLine(run) };
  return [
    unitFile(`${unitOf(name)}.service`, { Unit, Service }),
    unitFile(`${unitOf(name)}.timer`, {
      Unit,
      Timer: { OnCalendar: schedule, RandomizedDelaySec: inMs(randomDelay), AccuracySec: "1s", Persistent: "true" },
      Install: { WantedBy: "timers.target" },
    }),
  ];
}

async function writeTimer(system: BaseSystem, name: string, timer: Timer): Promise<void> {
  const checks = system.open(checksBackend);
  const [program = ""] = timer.run;
  if (timer.user !== "" && !(await checks.isUser(timer.user)))
    throw new Error(`this host has no user named ${timer.user}`);
  if (!checks.isProgram(program)) throw new Error(`${program} is not installed; correct it, or declare its package`);

  for (const file of filesOf(name, timer)) await writeOwnFile(system, AREA, file);
  await system.services.act("restart", `${unitOf(name)}.timer`);
  await system.services.act("enable", `${unitOf(name)}.timer`);
}

async function planTimer(
  system: BaseSystem,
  name: string,
  timer: Timer,
  status: UnitStatus | undefined,
): Promise<Step | undefined> {
  if (!system.services.available())
    throw new Error("systemd does not run on this host; remove the timer from the profile");
  const files = filesOf(name, timer);
  const areInPlace = (await Promise.all(files.map((file) => isInPlace(system.files, file)))).every(Boolean);
  const isOwned = ownedTimers(system).includes(name);
  if (areInPlace && isOwned && status?.run && status.enabled) return undefined;

  if (!(await system.open(checksBackend).isSchedule(timer.schedule))) {
    throw new Error(
      `systemd cannot read the schedule ${quote(timer.schedule)}; try it with \`systemd-analyze calendar\``,
    );
  }
  const change = isOwned ? "change" : "create";
  return {
    action: areInPlace ? "start" : change,
    target: name,
    detail: `\`${describeCommand(timer.run)}\` at ${timer.schedule}`,
    waves: (state) => entryOf(state.timers, name),
    apply: () => writeTimer(system, name, timer),
  };
}

function ownedTimers({ notes }: BaseSystem): string[] {
  const names = ownPaths(notes, AREA).flatMap((path) => /\/oakum-timer-(.+)\.\w+$/.exec(path)?.[1] ?? []);
  return [...new Set(names)];
}

/** A run that is under way is left to finish. */
function removalStep(system: BaseSystem, name: string): Step {
  const { services } = system;
  const unit = `${unitOf(name)}.timer`;
  async function apply(): Promise<void> {
    const [status] = await services.observe([unit]);
    if (status?.run) await services.act("stop", unit);
    if (status?.enabled) await services.act("disable", unit);
    for (const type of ["timer", "service"])
      await removeOwnFile(system, AREA, `${UNIT_FOLDER}/${unitOf(name)}.${type}`);
    await services.reload();
  }
  return { action: "remove", target: name, detail: "no longer declared", apply };
}

function timersDriver(system: BaseSystem): Driver {
  const { services } = system;
  return {
    area: AREA,
    async plan({ state: { timers } }): Promise<DriverPlan> {
      const names = Object.keys(timers);
      const timerUnits = names.map((name) => `${unitOf(name)}.timer`);
      const statuses = await services.observe([...timerUnits, ...names.map(unitOf)]);
      const { steps, blocked } = await planEach(timers, (name, timer) =>
        planTimer(system, name, timer, statuses[names.indexOf(name)]),
      );
      const undeclared = ownedTimers(system).filter((name) => !names.includes(name));

      const warnings = names.flatMap((name, index) => {
        const { failure } = statuses[names.length + index] ?? {};
        return failure
          ? `the last run of the timer ${name} failed (${failure}); see the journal of ${unitOf(name)}`
          : [];
      });
      const bootLinks = timerUnits.map((unit) => `${UNIT_FOLDER}/timers.target.wants/${unit}`);
      return {
        steps: [...undeclared.map((name) => removalStep(system, name)), ...steps],
        blocked,
        warnings,
        watched: [...bootLinks, ...ownPaths(system.notes, AREA)],
        polledUnits: timerUnits.map((name, index) => ({ name, status: statuses[index] ?? {} })),
      };
    },
  };
}

export const timersArea: HostArea<Record<string, Timer>> = {
  pipeline: "software",
  createDrivers: (system) => [timersDriver(system)],
  onFailedTrial: "revert",
  baseline: "none",
  leftovers: (declared) => ({ timer: Object.keys(declared) }),
};
