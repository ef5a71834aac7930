import { spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { basename, join } from "node:path";
import { codeOf } from "./errors.js";
import { recorded } from "./recorder.js";

export type Argv = readonly [program: string, ...args: string[]];
export type RunOptions = Readonly<{
  input?: string;
  cwd?: string;
  env?: Readonly<Record<string, string>>;
  signal?: AbortSignal | undefined;
  timeoutMs?: number;
  /** Of its output. `latin1` keeps every byte. */
  encoding?: BufferEncoding;
  killSignal?: NodeJS.Signals;
  /** Output that comes after about this many characters is dropped. */
  maxOutputBytes?: number;
  /** Open files to hand over, as descriptors 3 and up. */
  descriptors?: readonly number[];
}>;
export type Finished = Readonly<{ code: number; stdout: string; stderr: string }>;

/** Users who are not root often lack the sbin folders on their PATH. */
export function searchPath(): string {
  const own = process.env.PATH?.split(":") ?? [];
  return [...new Set([...own, "/usr/local/sbin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"])].join(":");
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function findProgram(name: string): string | undefined {
  return searchPath()
    .split(":")
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

/** Runs a program with no shell, in the C locale so that its output can be parsed. Any exit code resolves. */
export function tryRun(argv: Argv, options: RunOptions = {}): Promise<Finished> {
  const attributes: Record<string, string> = {};
  return recorded(basename(argv[0]), attributes, async () => {
    const finished = await spawnAndWait(argv, options);
    attributes["process.exit.code"] = String(finished.code);
    return finished;
  });
}

function spawnAndWait([program, ...args]: Argv, options: RunOptions): Promise<Finished> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, {
      cwd: options.cwd,
      env: { ...process.env, PATH: searchPath(), LC_ALL: "C", ...options.env },
      signal: options.signal,
      timeout: options.timeoutMs,
      killSignal: options.killSignal,
      stdio: [options.input === undefined ? "ignore" : "pipe", "pipe", "pipe", ...(options.descriptors ?? [])],
    });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name]?.setEncoding(options.encoding ?? "utf8").on("data", (text: string) => {
        if (output[name].length < (options.maxOutputBytes ?? Number.POSITIVE_INFINITY)) output[name] += text;
      });
    }
    // A program may exit without reading its input; its exit code tells the story.
    child.stdin?.on("error", () => undefined).end(options.input);
    child.on("error", (error) => reject(codeOf(error) === "ENOENT" ? new MissingProgramError(program) : error));
    // A daemon that the program started can keep the pipes open for ever.
    child.on("exit", () => {
      const giveUp = setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe?.destroy()), 2_000);
      child.on("close", () => clearTimeout(giveUp));
    });
    child.on("close", (code, signal) => {
      if (code !== null) resolve({ code, ...output });
      else reject(new Error(`${program} ${child.killed ? "took too long and was stopped" : `was ended by ${signal}`}`));
    });
  });
}

export class MissingProgramError extends Error {
  readonly program: string;

  constructor(program: string, remedy?: string) {
    super(`${program} is not installed${remedy ? `; ${remedy}` : ""}`);
    this.program = program;
  }
}

export function lastLines(text: string, most = 6): string {
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  return lines.filter(Boolean).slice(-most).join("; ").slice(-1_500);
}

/** Resolves to standard output. Rejects with the program's own last words unless it exits with 0. */
export async function run(argv: Argv, options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await tryRun(argv, options);
  if (code !== 0) throw new Error(`${basename(argv[0])} exited with ${code}: ${lastLines(stderr || stdout)}`);
  return stdout;
}
