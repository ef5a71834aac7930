import { join } from "node:path";
import { findProgram, isExecutable, searchPath, tryRun } from "../../../../libs/base/programs.js";
import { describeFailure, parseObject, parseOutput } from "./output.js";

export type Environment = Readonly<Record<string, string>>;

/** The program, and what it runs with. */
export type Tofu = Readonly<{
  program: string;
  /** All of the program's environment. */
  environment: Environment;
  /** The values that no message may quote. */
  secrets: readonly string[];
}>;

/** This is the first release that prints a module's variables and outputs without a plan. */
const OLDEST_MINOR_VERSION = 11;

/** Returns the folder in which a provisioner keeps all that belongs to OpenTofu. */
export function openTofuFolder(dataDir: string): string {
  return join(dataDir, "opentofu");
}

/** Returns the path of the program. `given` is the Provider's setting, which may be empty. */
export function locateProgram(given: string): string {
  const program = given || findProgram("tofu");
  if (program && isExecutable(program)) return program;
  if (given) throw new Error(`${given} is not a program on the provisioner's machine; correct opentofu.program`);
  throw new Error("tofu is not installed on the provisioner's machine; install OpenTofu, or set opentofu.program");
}

/**
 * Returns an environment with nothing of the server's in it but the PATH. It has a home directory of its own, so that
 * the settings and credentials of the server's account are not used by accident.
 */
export function cleanEnvironment(dataDir: string, additions: Environment): Environment {
  const folder = openTofuFolder(dataDir);
  return { PATH: searchPath(), HOME: join(folder, "home"), TF_INPUT: "0", TF_IN_AUTOMATION: "1", ...additions };
}

export function withEnvironment(tofu: Tofu, additions: Environment): Tofu {
  return { ...tofu, environment: { ...tofu.environment, ...additions } };
}

/** Runs a command that changes nothing at a provider, and so may be killed. Resolves to its standard output. */
export async function runQuery(
  tofu: Tofu,
  args: readonly string[],
  cwd: string,
  signal?: AbortSignal,
): Promise<string> {
  const options = { cwd, env: tofu.environment, isolatesEnv: true, signal };
  const { code, stdout, stderr } = await tryRun([tofu.program, ...args], options);
  if (code === 0) return stdout;

  // `tofu validate` prints one document with all diagnostics, and the other commands print a line for each.
  const listed = parseObject(stdout)?.diagnostics;
  const output = Array.isArray(listed)
    ? { messages: listed.map((diagnostic) => ({ diagnostic })), otherLines: [] }
    : parseOutput(`${stdout}\n${stderr}`);
  throw new Error(`tofu ${args[0]} failed: ${describeFailure(output, tofu.secrets)}`);
}

/** Resolves to the program's version, and rejects if that is too old. */
export async function requireVersion(tofu: Tofu, signal: AbortSignal): Promise<string> {
  const printed = await runQuery(tofu, ["version"], "/", signal);
  const [version = "", major = 0, minor = 0] = /^OpenTofu v(\d+)\.(\d+)\S*/.exec(printed) ?? [];
  if (Number(major) > 1 || Number(minor) >= OLDEST_MINOR_VERSION) return version;
  const found = version || "not OpenTofu";
  throw new Error(`${tofu.program} is ${found}; install OpenTofu 1.${OLDEST_MINOR_VERSION} or later`);
}
