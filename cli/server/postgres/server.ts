// Runs a private Postgres server as a child of this process.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type FileHandle, mkdir, open, readlink, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { readText } from "../../../libs/base/files.js";
import { type Argv, lastLines, run, searchPath, tryRun } from "../../../libs/base/programs.js";
import { pollUntil, sleep, stopper } from "../../../libs/base/waiting.js";
import type { Database } from "../../../libs/store/connections.js";
import { type SystemAccount, secureFolder } from "./account.js";
import { findPostgres, type NotifyUser, type PostgresPrograms } from "./programs.js";

export interface EmbeddedPostgres {
  readonly database: Exclude<Database, string>;
  stop(): Promise<void>;
}

/** Everything that is needed to run one of Postgres's programs on a folder. */
type PostgresLaunch = Readonly<{
  folder: string;
  /** The folder, held open so that Postgres can inherit its descriptor. */
  folderHandle: FileHandle;
  programs: PostgresPrograms;
  /** The account to switch to, if this process is root. */
  account: SystemAccount | undefined;
}>;

const IS_LINUX = process.platform === "linux";
const DATABASE_USER = "oakum";
const SOCKET_NAME = ".s.PGSQL.5432";
const PID_FILE = "data/postmaster.pid";
/** A child inherits the folder as the first descriptor after its three standard streams. */
const INHERITED_DESCRIPTOR = 3;

const START_TIMEOUT_MS = 300_000;
const SHUTDOWN_TIMEOUT_MS = 60_000;
const SUPERVISION_INTERVAL_MS = 500;

/**
 * Returns the path by which a process reaches the folder. On Linux that goes through an open descriptor, which works
 * even below a folder that Postgres's account may not enter, and keeps the socket's path under the kernel's 107 bytes.
 */
function folderAsSeenBy(pid: number | "self", descriptor: number, folder: string): string {
  return IS_LINUX ? `/proc/${pid}/fd/${descriptor}` : folder;
}

function commandLine({ programs, account }: PostgresLaunch, program: string, args: readonly string[]): Argv {
  const path = join(programs.binDir, program);
  if (!IS_LINUX) return [path, ...args];

  // The variables are set through `env`, so that setpriv itself does not load the server's libraries.
  const variables = Object.entries(programs.env).map(([name, value]) => `${name}=${value}`);
  const switchUser = account ? [`--reuid=${account.uid}`, `--regid=${account.gid}`, "--clear-groups"] : [];
  // With the parent-death signal, Postgres shuts down cleanly even if oakum is ended with `kill -9`.
  return ["setpriv", ...switchUser, "--pdeathsig=INT", "--", "env", ...variables, path, ...args];
}

/** Creates an empty database. A crash in the middle leaves only a draft, which the next start removes. */
async function createDatabase(launch: PostgresLaunch): Promise<void> {
  const { folder, folderHandle } = launch;
  await run(["find", folder, "-maxdepth", "1", "-name", "draft-*", "-exec", "rm", "-rf", "{}", "+"]);

  const draft = `draft-${process.pid}`;
  const initdb = commandLine(launch, "initdb", [
    "-D",
    join(folderAsSeenBy("self", INHERITED_DESCRIPTOR, folder), draft),
    "-U",
    DATABASE_USER,
    "-E",
    "UTF8",
    "--locale=C",
    "--auth-local=trust",
    "--auth-host=reject",
    "--data-checksums",
  ]);
  await run(initdb, { cwd: "/", descriptors: [folderHandle.fd] });
  await rename(join(folder, draft), join(folder, "data"));
}

/** The caller has the folder to itself, so a server that is found here was left over from a run that was killed. */
async function stopLeftoverServer(folder: string): Promise<void> {
  const pidFile = join(folder, PID_FILE);
  const pid = Number.parseInt((await readText(pidFile)) ?? "", 10);
  const dataPath = await realpath(join(folder, "data"));

  // The process id may have been reused, so this also checks that the process works in this folder.
  async function isRunning(): Promise<boolean> {
    if (IS_LINUX) return (await readlink(`/proc/${pid}/cwd`).catch(() => "")) === dataPath;
    const { stdout } = await tryRun(["ps", "-o", "command=", "-p", String(pid)]);
    return stdout.includes(folder);
  }

  if (pid > 0 && (await isRunning())) {
    try {
      process.kill(pid, "SIGINT");
    } catch {
      // The server has just ended by itself.
    }
    const hasStopped = await pollUntil(async () => !(await isRunning()), SHUTDOWN_TIMEOUT_MS);
    if (!hasStopped) throw new Error(`an earlier Postgres (process ${pid}) still uses ${folder}; end it and try again`);
  }

  // Postgres would mistake a reused or unreaped process id in these files for a running server.
  await rm(pidFile, { force: true });
  await rm(join(folder, `${SOCKET_NAME}.lock`), { force: true });
}

function hasExited(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

function serverArguments(folder: string): string[] {
  const inheritedFolder = folderAsSeenBy("self", INHERITED_DESCRIPTOR, folder);
  const settings = [
    "listen_addresses=",
    "port=5432",
    `unix_socket_directories="${inheritedFolder}"`,
    "jit=off",
    // Connections need no password, so only the server's own account and root may use the socket.
    "unix_socket_permissions=0700",
    // The parameters of a failed statement would put resources into the log, and conflicts are routine.
    "log_min_messages=log",
    "log_min_error_statement=panic",
    "log_checkpoints=off",
  ];
  return ["-D", join(inheritedFolder, "data"), ...settings.flatMap((setting) => ["-c", setting])];
}

async function acceptsConnections(folder: string): Promise<boolean> {
  const pidFileText = await readText(join(folder, PID_FILE));
  return /^ready/m.test(pidFileText ?? "");
}

/** Starts the server, and resolves once it accepts connections. */
async function spawnServer(launch: PostgresLaunch): Promise<ChildProcess> {
  const { folder, folderHandle } = launch;
  await stopLeftoverServer(folder);

  const [program, ...args] = commandLine(launch, "postgres", serverArguments(folder));
  const logPath = join(folder, "postgres.log");
  const log = await open(logPath, "w", 0o600);
  const child = spawn(program, args, {
    cwd: "/",
    env: { PATH: searchPath(), LC_ALL: "C" },
    // The server gets its own session, so that Ctrl-C does not reach it before the services have stopped.
    detached: true,
    stdio: ["ignore", log.fd, log.fd, folderHandle.fd],
  });
  await once(child, "spawn").finally(() => log.close());

  const hasSettled = await pollUntil(async () => hasExited(child) || acceptsConnections(folder), START_TIMEOUT_MS);
  if (!hasSettled || hasExited(child)) {
    child.kill("SIGINT");
    throw new Error(`the embedded Postgres did not start: ${lastLines((await readText(logPath)) ?? "")}`);
  }
  return child;
}

/** Starts the server again whenever it exits, until the signal aborts. Resolves to the last server that was started. */
async function superviseServer(
  launch: PostgresLaunch,
  first: ChildProcess,
  notify: NotifyUser,
  signal: AbortSignal,
): Promise<ChildProcess> {
  let server = first;
  while (!signal.aborted) {
    await sleep(SUPERVISION_INTERVAL_MS, signal);
    if (!hasExited(server) || signal.aborted) continue;

    notify("the embedded Postgres has ended; starting it again");
    try {
      server = await spawnServer(launch);
    } catch (error) {
      notify(messageOf(error));
    }
  }
  return server;
}

/** Resolves to the major version of Postgres that wrote the folder, or to undefined if it holds no database yet. */
export async function majorOfData(folder: string): Promise<string | undefined> {
  return (await readText(join(folder, "data/PG_VERSION")))?.trim();
}

/**
 * Runs a private Postgres in `folder`, with no TCP port, and restarts it if it dies. The caller must lock the folder.
 */
export async function startEmbeddedPostgres(
  folder: string,
  notify: NotifyUser,
  chosenPrograms?: PostgresPrograms,
): Promise<EmbeddedPostgres> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const major = await majorOfData(folder);
  const hasData = major !== undefined;
  const programs = chosenPrograms ?? (await findPostgres(major, notify));
  if (hasData) await stopLeftoverServer(folder);
  const account = await secureFolder(folder);

  const folderHandle = await open(folder, "r");
  const launch = { folder, folderHandle, programs, account };
  let firstServer: ChildProcess;
  try {
    if (!hasData) await createDatabase(launch);
    firstServer = await spawnServer(launch);
  } catch (error) {
    await folderHandle.close();
    throw error;
  }

  const stopping = stopper();
  const supervision = superviseServer(launch, firstServer, notify, stopping.signal);
  const socketPath = join(folderAsSeenBy(process.pid, folderHandle.fd, folder), SOCKET_NAME);
  return {
    database: { path: socketPath, user: DATABASE_USER, database: "postgres" },
    async stop(): Promise<void> {
      stopping.abort();
      const server = await supervision;
      const wasRunning = server.kill("SIGINT");
      if (wasRunning) await once(server, "exit");
      await folderHandle.close();
    },
  };
}
