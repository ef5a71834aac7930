// Runs the programs of a profile's commands.
import { existsSync } from "node:fs";
import { lstat, mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { HostCommand } from "../../../../../libs/api/index.js";
import { durationMs, formatDuration, MINUTE_MS } from "../../../../../libs/api/units.js";
import { replaceFile } from "../../../../../libs/base/files.js";
import { type Finished, findProgram, lastLines, tryRun } from "../../../../../libs/base/programs.js";
import { lookUpUser, type PasswdEntry } from "../host/account-database.js";
import type { HostBackend, SimulatedState } from "../host/backend.js";
import type { ProxyEnvironment } from "../host/installed-packages.js";

/** With `hideOutput`, a failure names the file that has the program's output, and does not quote it. */
export type RunSettings = Readonly<{ proxy: ProxyEnvironment; hideOutput: boolean }>;

export interface CommandRunner {
  exists(path: string): Promise<boolean>;
  /** Whether the command's `unless` succeeds. It does not while its user or its directory is missing. */
  passesUnless(name: string, command: HostCommand, proxy: ProxyEnvironment): Promise<boolean>;
  /** Throws unless the command succeeds. */
  run(name: string, command: HostCommand, settings: RunSettings): Promise<void>;
}

const DEFAULT_TIMEOUT_MS = 5 * MINUTE_MS;
/** `unless` runs in every pass, and holds up all other repairs meanwhile. */
const MAX_UNLESS_MS = MINUTE_MS;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const CANNOT_EXECUTE = 126;
const NOT_FOUND = 127;

type Invocation = Readonly<{ argv: readonly string[]; input: string; timeoutMs: number; proxy: ProxyEnvironment }>;

const timeoutOf = ({ timeout }: HostCommand): number => durationMs(timeout) || DEFAULT_TIMEOUT_MS;

/** Resolves to the account to run as, or to why the command cannot be started. */
async function accountFor({ user, directory }: HostCommand): Promise<PasswdEntry | string> {
  if (directory !== "" && !existsSync(directory)) return `its directory ${directory} does not exist`;
  return (await lookUpUser(user || 0)) ?? `this host has no user named ${user}`;
}

async function invoke(
  command: HostCommand,
  account: PasswdEntry,
  { argv, input, timeoutMs, proxy }: Invocation,
): Promise<Finished> {
  const { name, uid, gid, home } = account;
  // These two are found before the command's own PATH applies. `timeout` ends the program's children too.
  const withTimeout = [findProgram("timeout") ?? "timeout", "--kill-after=5", String(timeoutMs / 1000)] as const;
  const asUser =
    uid === 0 ? [] : [findProgram("setpriv") ?? "setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--init-groups", "--"];
  // The proxy's variables may hold its password, which is for root alone.
  const env = {
    ...(uid === 0 && proxy),
    HOME: home,
    USER: name,
    LOGNAME: name,
    LC_ALL: "C.UTF-8",
    ...command.environment,
  };

  const startedAtMs = performance.now();
  const hasTimedOut = (): boolean => performance.now() - startedAtMs >= timeoutMs;
  const options = { cwd: command.directory || "/", env, isolatesEnv: true, input, maxOutputBytes: MAX_OUTPUT_BYTES };
  const finished = await tryRun([...withTimeout, ...asUser, ...argv], options).catch((error: unknown) => {
    // When it has to kill the program, `timeout` kills itself too.
    if (hasTimedOut()) return undefined;
    throw error;
  });
  if (finished && (finished.code === 0 || !hasTimedOut())) return finished;
  throw new Error(`${argv[0]} took more than ${formatDuration(timeoutMs)}, and was stopped`);
}

function realRunner(stateDir: string): CommandRunner {
  async function describeFailure(
    name: string,
    program: string,
    finished: Finished,
    hideOutput: boolean,
  ): Promise<string> {
    const { code, stdout, stderr } = finished;
    const cause =
      code === NOT_FOUND || code === CANNOT_EXECUTE
        ? `${program}, or a program that it calls, cannot be run`
        : `${program} exited with ${code}`;
    if (!hideOutput) return [cause, lastLines(stderr || stdout)].filter(Boolean).join(": ");

    const folder = join(stateDir, "commands");
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await replaceFile(join(folder, name), stdout + stderr);
    return `${cause}; its output may be private, so it is only on the host, in ${join(folder, name)}`;
  }

  return {
    exists: (path) =>
      lstat(path).then(
        () => true,
        () => false,
      ),

    async passesUnless(_name, command, proxy) {
      const account = await accountFor(command);
      if (typeof account === "string") return false;
      const timeoutMs = Math.min(timeoutOf(command), MAX_UNLESS_MS);
      return (await invoke(command, account, { argv: command.unless, input: "", timeoutMs, proxy })).code === 0;
    },

    async run(name, command, { proxy, hideOutput }) {
      const account = await accountFor(command);
      if (typeof account === "string") throw new Error(account);
      const { run: argv, input } = command;
      const finished = await invoke(command, account, { argv, input, timeoutMs: timeoutOf(command), proxy });
      if (finished.code !== 0) throw new Error(await describeFailure(name, argv[0] ?? "", finished, hideOutput));
    },
  };
}

/** A simulated host runs nothing, and each command there has just the effect that its guards look for. */
function simulatedRunner({ section, update }: SimulatedState): CommandRunner {
  const created = section<Record<string, string>>("commands", {});
  return {
    exists: async (path) => Object.values(created).includes(path),
    passesUnless: async (name) => Object.hasOwn(created, name),
    run: (name, { creates }) => update(() => Object.assign(created, { [name]: creates })),
  };
}

export const commandsBackend: HostBackend<CommandRunner> = { real: realRunner, simulated: simulatedRunner };
