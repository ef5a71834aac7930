// Runs commands when their guards call for it.

import type { HostCommand, HostProfileSpec } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { findEntry } from "../../../../../libs/model/profile/entries.js";
import { isGiven } from "../../../../../libs/model/rules/files.js";
import type { HostArea } from "../area.js";
import { type Blocked, type Driver, type DriverPlan, type Goal, planEach, type Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import type { Notes, NoteValues } from "../host/notes.js";
import { describeCommand, hasPrivateText } from "../redaction.js";
import { withEntry } from "../with-entry.js";
import { type CommandRunner, commandsBackend } from "./runner.js";

type CommandNote = NonNullable<NoteValues["commands"]>[string];

/** One command, with all that its planning needs. */
type CommandWork = Readonly<{
  name: string;
  command: HostCommand;
  digest: string;
  runner: CommandRunner;
  notes: Notes;
  goal: Goal;
}>;

/** A program's effect may show a moment after it has ended, and no event announces that. */
const RECHECK_UNMET_MS = 15_000;

/** Returns what a command does, and how the entries that it reacts to are declared. A longer timeout is no new command. */
function declarationOf(name: string, state: HostProfileSpec): unknown {
  const command = entryOf(state.commands, name);
  if (command === undefined) return undefined;
  const { run, creates, unless, user, directory, environment, input, onChange } = command;
  const triggers = onChange.map((id) => withoutDefaults(findEntry(state, id)));
  return [run, creates, unless, user, directory, environment, input, triggers];
}

/** A field that a later release adds to an entry must not make the commands that react to that entry run again. */
function withoutDefaults(entry: object | undefined): object {
  return Object.fromEntries(
    Object.entries(entry ?? {}).filter(([field, value]) => field !== "after" && isGiven(value)),
  );
}

async function record(notes: Notes, name: string, note: CommandNote | undefined): Promise<void> {
  await notes.change(({ commands, pendingCommands }) => ({
    commands: withEntry(commands, name, note),
    pendingCommands: pendingCommands.filter((other) => other !== name),
  }));
}

/** Whether `creates` or `unless` says that there is nothing to do. */
async function isGuardMet({ name, command, runner, goal }: CommandWork, mayRunUnless: boolean): Promise<boolean> {
  if (command.creates !== "" && (await runner.exists(command.creates))) return true;
  return mayRunUnless && command.unless.length > 0 && runner.passesUnless(name, command, goal.proxyEnvironment);
}

function runStep(work: CommandWork, isNew: boolean): Step {
  const { name, command, digest, runner, notes, goal } = work;
  let hasRun = false;

  async function apply(): Promise<void> {
    // An earlier step of this pass may have done what the guards look for.
    if (await isGuardMet(work, true)) return record(notes, name, { digest });
    await runner.run(name, command, { proxy: goal.proxyEnvironment, hideOutput: hasPrivateText(goal.state) });
    hasRun = true;

    // The note comes before the guards are tried, so that the command is not repeated even if one of them hangs.
    const isOneTime = command.onChange.length === 0;
    await record(notes, name, { digest, hasNotHelped: isOneTime });
    if (isOneTime && (await isGuardMet(work, true))) await record(notes, name, { digest });
  }

  const condition =
    isNew && command.unless.length > 0 ? `, unless \`${describeCommand(command.unless)}\` succeeds` : "";
  return {
    action: "run",
    target: name,
    detail: `\`${describeCommand(command.run)}\`${condition}; its effects are unknown`,
    waves: (state) => declarationOf(name, state),
    hasChanged: () => hasRun,
    apply,
  };
}

function describeUnmetGuard({ creates }: HostCommand): string {
  const cause = creates === "" ? "its `unless` still fails" : `${creates} still does not exist`;
  return `it has succeeded, but ${cause}, and it is not run again; correct the command or its guard`;
}

async function planCommand(work: CommandWork): Promise<Step | Blocked | undefined> {
  const { name, command, digest, notes } = work;
  const note = entryOf(notes.values.commands ?? {}, name);
  const isNew = note?.digest !== digest;
  const isTriggered = notes.values.pendingCommands.includes(name);
  if (command.onChange.length > 0 && !isNew && !isTriggered) return undefined;

  // A new `unless` is a program like any other, so neither a plan nor a host that waits for its turn may run it.
  if (await isGuardMet(work, !isNew)) {
    const isNoted = !isNew && !isTriggered && !note.hasNotHelped;
    return isNoted
      ? undefined
      : { action: "note", target: name, detail: "", quiet: true, apply: () => record(notes, name, { digest }) };
  }
  if (!isNew && note.hasNotHelped) return { target: name, message: describeUnmetGuard(command), needsCorrection: true };
  return runStep(work, isNew);
}

function forgetSteps(notes: Notes, { commands }: HostProfileSpec): Step[] {
  const noted = new Set([...Object.keys(notes.values.commands ?? {}), ...notes.values.pendingCommands]);
  const undeclared = [...noted].filter((name) => !Object.hasOwn(commands, name));
  return undeclared.map((name) => ({
    action: "forget",
    target: name,
    detail: "",
    quiet: true,
    apply: () => record(notes, name, undefined),
  }));
}

function commandsDriver({ notes, open }: BaseSystem): Driver {
  const runner = open(commandsBackend);
  return {
    area: "command",
    async plan(goal): Promise<DriverPlan> {
      const { state } = goal;
      const { steps, blocked } = await planEach(state.commands, (name, command) =>
        planCommand({ name, command, digest: digestOf(declarationOf(name, state)), runner, notes, goal }),
      );
      return {
        steps: [...forgetSteps(notes, state), ...steps],
        blocked,
        watched: Object.values(state.commands).flatMap(({ creates }) => creates || []),
        recheckInMs: blocked.length > 0 ? RECHECK_UNMET_MS : undefined,
      };
    },
  };
}

export const commandsArea: HostArea<Record<string, HostCommand>> = {
  pipeline: "software",
  createDrivers: (system) => [commandsDriver(system)],
  onFailedTrial: "revert",
  baseline: "none",
  leftovers: (declared) => ({ "effect of the command": Object.keys(declared) }),
};
