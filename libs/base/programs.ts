import { spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { basename, join } from "node:path";
import type { Readable } from "node:stream";
import { codeOf } from "./errors.js";
import { recorded } from "./recorder.js";

export type Argv = readonly [program: string, ...args: string[]];

export type RunOptions = Readonly<{
  /** Text for the program's standard input. */
  input?: string;
  cwd?: string;
  /** Variables to add to this process's environment. */
  env?: Readonly<Record<string, string>>;
  /** If true, the program gets nothing of this process's environment but its PATH. */
  isolatesEnv?: boolean;
  signal?: AbortSignal | undefined;
  timeoutMs?: number;
  killSignal?: NodeJS.Signals;
  /** Standard output and standard error are each cut off after about this much. */
  maxOutputBytes?: number;
  /** Open files to hand to the program, as descriptors 3 and up. */
  descriptors?: readonly number[];
}>;

/** The exit code and the output of a program that has ended. */
export type Finished<Output = string> = Readonly<{ code: number; stdout: Output; stderr: string }>;

/** Starts to read a pipe, and returns a function that gives what has been read so far. */
type Collector<Output> = (pipe: Readable | null, limit: number) => () => Output;

const SYSTEM_FOLDERS = ["/usr/local/sbin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/**
 * A daemon that a program has started can keep its pipes open for ever, so they are closed this long after it exits.
 */
const PIPE_GRACE_MS = 2_000;
const MAX_QUOTED_CHARACTERS = 1_500;

export class MissingProgramError extends Error {
  readonly program: string;

  constructor(program: string, remedy?: string) {
    super(`${program} is not installed${remedy ? `; ${remedy}` : ""}`);
    this.program = program;
  }
}

/** Returns PATH with the system's folders added, because users who are not root often lack the sbin folders. */
export function searchPath(): string {
  const folders = process.env.PATH?.split(":") ?? [];
  return [...new Set([...folders, ...SYSTEM_FOLDERS])].join(":");
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Returns the path at which `run` would find a program, if it is installed. */
export function findProgram(name: string): string | undefined {
  return searchPath()
    .split(":")
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

/** Runs a program and resolves to its standard output. Unless it exits with 0, the error quotes its last lines. */
export async function run(argv: Argv, options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await tryRun(argv, options);
  if (code !== 0) throw new Error(`${basename(argv[0])} exited with ${code}: ${lastLines(stderr || stdout)}`);
  return stdout;
}

/** Runs a program with no shell, in the C locale so that its output can be parsed. It resolves for any exit code. */
export function tryRun(argv: Argv, options: RunOptions = {}): Promise<Finished> {
  return runRecorded(argv, options, collectText);
}

/** Does what `tryRun` does, for a program whose standard output is not text. */
export function tryRunForBytes(argv: Argv, options: RunOptions = {}): Promise<Finished<Buffer>> {
  return runRecorded(argv, options, collectBytes);
}

/** Joins the last lines of a program's output into one line, for an error message. */
export function lastLines(text: string, maxLines = 6): string {
  const lines = text
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter((line) => line !== "");
  return lines.slice(-maxLines).join("; ").slice(-MAX_QUOTED_CHARACTERS);
}

function collectText(pipe: Readable | null, limit: number): () => string {
  let text = "";
  pipe?.setEncoding("utf8").on("data", (chunk: string) => {
    if (text.length < limit) text += chunk;
  });
  return () => text;
}

function collectBytes(pipe: Readable | null, limit: number): () => Buffer {
  const chunks: Buffer[] = [];
  let length = 0;
  pipe?.on("data", (chunk: Buffer) => {
    if (length < limit) chunks.push(chunk);
    length += chunk.length;
  });
  return () => Buffer.concat(chunks);
}

function runRecorded<Output>(argv: Argv, options: RunOptions, collect: Collector<Output>): Promise<Finished<Output>> {
  const attributes: Record<string, string> = {};
  return recorded(basename(argv[0]), attributes, async () => {
    const finished = await spawnAndWait(argv, options, collect);
    attributes["process.exit.code"] = String(finished.code);
    return finished;
  });
}

function spawnAndWait<Output>(
  [program, ...args]: Argv,
  options: RunOptions,
  collect: Collector<Output>,
): Promise<Finished<Output>> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, {
      cwd: options.cwd,
      env: { ...(!options.isolatesEnv && process.env), PATH: searchPath(), LC_ALL: "C", ...options.env },
      signal: options.signal,
      timeout: options.timeoutMs,
      killSignal: options.killSignal,
      stdio: [options.input === undefined ? "ignore" : "pipe", "pipe", "pipe", ...(options.descriptors ?? [])],
    });
    const limit = options.maxOutputBytes ?? Number.POSITIVE_INFINITY;
    const stdout = collect(child.stdout, limit);
    const stderr = collectText(child.stderr, limit);
    // A program may exit without reading its input. Its exit code then says whether it has failed.
    child.stdin?.on("error", () => undefined).end(options.input);

    child.on("error", (error) => reject(codeOf(error) === "ENOENT" ? new MissingProgramError(program) : error));
    child.on("exit", () => {
      const closePipes = setTimeout(() => {
        child.stdout?.destroy();
        child.stderr?.destroy();
      }, PIPE_GRACE_MS);
      child.on("close", () => clearTimeout(closePipes));
    });
    child.on("close", (code, signal) => {
      if (code !== null) resolve({ code, stdout: stdout(), stderr: stderr() });
      else if (child.killed) reject(new Error(`${program} took too long and was stopped`));
      else reject(new Error(`${program} was ended by ${signal}`));
    });
  });
}
