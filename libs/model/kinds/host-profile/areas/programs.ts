// The rules for commands and timers, which run users' programs.
import type { HostCommand, Timer } from "../../../../api/index.js";
import { DAY_MS, HOUR_MS, isDurationWithin, SECOND_MS } from "../../../../api/units.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { checkWord } from "../../../rules/files.js";
import { isAccountName } from "../../../rules/host-names.js";
import {
  type AreaRules,
  admitEntries,
  entryTemplates,
  mergeEntries,
  publicField,
  publicItems,
  type TemplateField,
} from "../area-rules.js";

function checkProgram(name: string, { run, user }: HostCommand | Timer, field: Field): void {
  field.requireName(name);
  if (run.length === 0) field.at("run").report("is required: a program and its arguments, such as [touch, /srv/done]");
  if (user !== "" && !isAccountName(user)) field.at("user").report(`${quote(user)} is not an account's name`);
}

function admitCommand(name: string, command: HostCommand, field: Field): void {
  checkProgram(name, command, field);
  command.usesSecret = undefined;
  if (command.creates === "" && command.unless.length === 0 && command.onChange.length === 0) {
    field.report("needs creates, unless or onChange, which say when it has to run; for a schedule, use a timer");
  }
  if (command.timeout && !isDurationWithin(command.timeout, SECOND_MS, HOUR_MS))
    field.at("timeout").report("must be from 1s to 1h");
  for (const variable of Object.keys(command.environment)) {
    if (!/^[A-Za-z_]\w*$/.test(variable)) field.at("environment", variable).report("is not a variable's name");
  }
}

function checkOptionalPath(path: string, field: Field): void {
  if (path !== "" && !/^\/\P{Cc}*$/u.test(path)) field.report(`${quote(path)} is not an absolute path`);
}

function checkVariable(text: string, field: Field): void {
  if (text.includes("\0")) field.report("cannot hold a NUL character");
}

/** A program's environment and its input are hidden from other users, so they may have Secrets. */
function privateFieldsOf(command: HostCommand): TemplateField[] {
  function privateField(path: string[], text: string, set: (text: string) => void): TemplateField {
    function store(final: string, usesSecret: boolean): void {
      set(final);
      if (usesSecret) command.usesSecret = true;
    }
    return { path, text, whyNoSecrets: undefined, store };
  }
  const variables = Object.entries(command.environment).map(([name, text]) => ({
    ...privateField(["environment", name], text, (final) => Object.assign(command.environment, { [name]: final })),
    check: checkVariable,
  }));
  return [...variables, privateField(["input"], command.input, (input) => Object.assign(command, { input }))];
}

export const commandRules: AreaRules<Record<string, HostCommand>> = {
  admit: admitEntries(admitCommand),
  merge: mergeEntries("command"),
  templateFields: entryTemplates((command) => [
    ...publicItems(command.run, "run", checkWord),
    ...publicItems(command.unless, "unless", checkWord),
    publicField(command, "creates", checkOptionalPath),
    publicField(command, "directory", checkOptionalPath),
    ...privateFieldsOf(command),
  ]),
};

function admitTimer(name: string, timer: Timer, field: Field): void {
  checkProgram(name, timer, field);
  if (timer.timeout && !isDurationWithin(timer.timeout, SECOND_MS, 7 * DAY_MS))
    field.at("timeout").report("must be from 1s to 7d");
  if (!isDurationWithin(timer.randomDelay, 0, DAY_MS)) field.at("randomDelay").report("must be from 0s to 1d");
}

const SCHEDULE_WORD =
  /^(minutely|hourly|daily|weekly|monthly|quarterly|semiannually|yearly|annually|(mon|tue|wed|thu|fri|sat|sun)[a-z,.]*)$/i;

/** Only the host's own systemd can say for sure, so this catches just the usual mistakes. */
function checkSchedule(schedule: string, field: Field): void {
  const examples = 'such as daily, "03:30" or "Mon *-*-* 03:00"';
  const [firstWord = ""] = schedule.split(" ");
  if (/^([\d*/,-]+ +){4}[\w*/,-]+$/.test(schedule) || schedule.startsWith("@")) {
    field.report(`${quote(schedule)} is in cron's syntax; write a calendar event of systemd, ${examples}`);
  } else if (
    !/^[\w *:,./~+-]{1,200}$/.test(schedule) ||
    !(SCHEDULE_WORD.test(firstWord) || /^[\d*].*[-:~]/.test(firstWord))
  ) {
    field.report(`${quote(schedule)} is not a calendar event of systemd, ${examples}`);
  }
}

export const timerRules: AreaRules<Record<string, Timer>> = {
  admit: admitEntries(admitTimer),
  merge: mergeEntries("timer"),
  templateFields: entryTemplates((timer) => [
    publicField(timer, "schedule", checkSchedule),
    ...publicItems(timer.run, "run", checkWord),
  ]),
};
