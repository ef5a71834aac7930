import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { type FileHandle, mkdir, open, readlink, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../libs/base/errors.js";
import { readText } from "../../../libs/base/files.js";
import { type Argv, lastLines, run, searchPath, tryRun } from "../../../libs/base/programs.js";
import { pollUntil, sleep, stopper } from "../../../libs/base/waiting.js";
import type { Database } from "../../../libs/store/connections.js";
import { type Account, secureFolder } from "./account.js";
import { findPostgres, type PostgresPrograms } from "./programs.js";

export interface EmbeddedPostgres {
  readonly database: Exclude<Database, string>;
  stop(): Promise<void>;
}

const LINUX = process.platform === "linux";
const USER = "oakum";
const SOCKET = ".s.PGSQL.5432";

type Launch = Readonly<{
  folder: string;
  handle: FileHandle;
  programs: PostgresPrograms;
  account: Account | undefined;
}>;

/**
 * On Linux, Postgres reaches its folder through an inherited descriptor. That works below a folder
 * that its account may not enter, and keeps the socket's path under the kernel's 107 bytes.
 */
function folderAsSeenBy(pid: number | "self", descriptor: number, folder: string): string {
  return LINUX ? `/proc/${pid}/fd/${descriptor}` : folder;
}

function command({ programs, account }: Launch, program: string, args: string[]): Argv {
  const path = join(programs.binDir, program);
  if (!LINUX) return [path, ...args];
  // The server's libraries are for it alone, and not for setpriv.
  const variables = Object.entries(programs.env).map(([name, value]) => `${name}=${value}`);
  const switchUser = account ? [`--reuid=${account.uid}`, `--regid=${account.gid}`, "--clear-groups"] : [];
  // With the parent-death signal, even `kill -9` of oakum shuts Postgres down cleanly.
  return ["setpriv", ...switchUser, "--pdeathsig=INT", "--", "env", ...variables, path, ...args];
}

async function initialise(launch: Launch): Promise<void> {
  // A crash in the middle leaves only the draft, which the next start throws away.
  const draft = `draft-${process.pid}`;
  await run(["find", launch.folder, "-maxdepth", "1", "-name", "draft-*", "-exec", "rm", "-rf", "{}", "+"]);
  const args = ["-D", join(folderAsSeenBy("self", 3, launch.folder), draft), "-U", USER, "-E", "UTF8", "--locale=C"];
  await run(command(launch, "initdb", [...args, "--auth-local=trust", "--auth-host=reject", "--data-checksums"]), {
    cwd: "/",
    descriptors: [launch.handle.fd],
  });
  await rename(join(launch.folder, draft), join(launch.folder, "data"));
}

/** The caller has the folder to itself, so a server found here is left over from a run that was killed. */
async function clearPreviousServer(folder: string): Promise<void> {
  const pidFile = join(folder, "data/postmaster.pid");
  const pid = Number.parseInt((await readText(pidFile)) ?? "", 10);
  const data = await realpath(join(folder, "data"));
  const stillRuns = async (): Promise<boolean> => {
    if (LINUX) return (await readlink(`/proc/${pid}/cwd`).catch(() => "")) === data;
    return (await tryRun(["ps", "-o", "command=", "-p", String(pid)])).stdout.includes(folder);
  };
  if (pid > 0 && (await stillRuns())) {
    try {
      process.kill(pid, "SIGINT");
    } catch {
      // It has just finished by itself.
    }
    if (!(await pollUntil(async () => !(await stillRuns()), 60_000))) {
      throw new Error(`an earlier Postgres (process ${pid}) still uses ${folder}; end it and try again`);
    }
  }
  // Postgres would take a reused or unreaped process id in these for a running server.
  for (const stale of [pidFile, join(folder, `${SOCKET}.lock`)]) await rm(stale, { force: true });
}

const hasEnded = (child: ChildProcess): boolean => child.exitCode !== null || child.signalCode !== null;

async function startServer(launch: Launch): Promise<ChildProcess> {
  await clearPreviousServer(launch.folder);
  const inside = folderAsSeenBy("self", 3, launch.folder);
  const settings = ["listen_addresses=", "port=5432", `unix_socket_directories="${inside}"`, "jit=off"];
  // Connections need no password, so the socket is for the server's own account and for root.
  settings.push("unix_socket_permissions=0700");
  // A failed statement's parameters would put resources into the log, and conflicts are routine.
  settings.push("log_min_messages=log", "log_min_error_statement=panic", "log_checkpoints=off");
  const [program, ...args] = command(launch, "postgres", ["-D", join(inside, "data")]);
  const logPath = join(launch.folder, "postgres.log");
  const log = await open(logPath, "w", 0o600);
  const child = spawn(program, [...args, ...settings.flatMap((setting) => ["-c", setting])], {
    cwd: "/",
    env: { PATH: searchPath(), LC_ALL: "C" },
    // In a session of its own, so that Ctrl-C stops the services first.
    detached: true,
    stdio: ["ignore", log.fd, log.fd, launch.handle.fd],
  });
  await once(child, "spawn").finally(() => log.close());

  const accepts = async (): Promise<boolean> =>
    /^ready/m.test((await readText(join(launch.folder, "data/postmaster.pid"))) ?? "");
  if (!(await pollUntil(async () => hasEnded(child) || accepts(), 300_000)) || hasEnded(child)) {
    child.kill("SIGINT");
    throw new Error(`the embedded Postgres did not start: ${lastLines((await readText(logPath)) ?? "")}`);
  }
  return child;
}

/** The major version of Postgres that wrote the folder, if any has. */
export async function majorOfData(folder: string): Promise<string | undefined> {
  return (await readText(join(folder, "data/PG_VERSION")))?.trim();
}

/** Runs a private Postgres in `folder`, with no TCP port, and starts it again if it dies. The caller locks the folder. */
export async function startEmbeddedPostgres(
  folder: string,
  say: (message: string) => void,
  chosen?: PostgresPrograms,
): Promise<EmbeddedPostgres> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const major = await majorOfData(folder);
  const programs = chosen ?? (await findPostgres(major, say));
  if (major !== undefined) await clearPreviousServer(folder);
  const account = await secureFolder(folder);
  const launch: Launch = { folder, programs, account, handle: await open(folder, "r") };
  let server: ChildProcess;
  try {
    if (major === undefined) await initialise(launch);
    server = await startServer(launch);
  } catch (error) {
    await launch.handle.close();
    throw error;
  }

  const stopping = stopper();
  const supervising = (async (): Promise<void> => {
    while (!stopping.signal.aborted) {
      await sleep(500, stopping.signal);
      if (!hasEnded(server) || stopping.signal.aborted) continue;
      say("the embedded Postgres has ended; starting it again");
      server = await startServer(launch).catch((error: unknown) => {
        say(messageOf(error));
        return server;
      });
    }
  })();

  return {
    database: {
      path: join(folderAsSeenBy(process.pid, launch.handle.fd, folder), SOCKET),
      user: USER,
      database: "postgres",
    },
    async stop(): Promise<void> {
      stopping.abort();
      await supervising;
      if (server.kill("SIGINT")) await once(server, "exit");
      await launch.handle.close();
    },
  };
}
