import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import { isRoot } from "../../libs/base/folders.js";
import { findProgram } from "../../libs/base/programs.js";
import { findHostInit } from "../../services/provisioner/providers/local/enter.js";
import { configPath } from "../sdk/config.js";

export async function localExec(
  machine: string,
  command: string[],
  options: Readonly<{ dataDir?: string; project: string }>,
): Promise<void> {
  if (!isRoot()) throw new Error("only root can enter a local host");
  const dataDir = options.dataDir ?? dirname(configPath());
  const pid = await findHostInit(dataDir, options.project, machine);
  if (pid === undefined)
    throw new Error(`no local host named ${machine} is running under ${dataDir}; \`oakum get machines\` lists them`);
  const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/root", TERM: process.env.TERM };
  const args = [`--target=${pid}`, "--all", "--", ...(command.length > 0 ? command : ["bash"])];
  const [code] = (await once(spawn(findProgram("nsenter") ?? "nsenter", args, { env, stdio: "inherit" }), "exit")) as (
    | number
    | null
  )[];
  process.exitCode = code ?? 1;
}
