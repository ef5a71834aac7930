import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import { isRoot } from "../../../libs/base/folders.js";
import { findProgram } from "../../../libs/base/programs.js";
import { findHostInit } from "../../../services/provisioner/providers/local/enter.js";
import { EXIT_STATUS } from "../../failure.js";
import { configPath } from "../../sdk/config.js";
import type { ExecInHostOptions } from "./command.js";

export async function execInHost(machine: string, command: string[], options: ExecInHostOptions): Promise<void> {
  if (!isRoot()) throw new Error("only root can enter a local host");

  const dataDir = options.dataDir ?? dirname(configPath());
  const initPid = await findHostInit(dataDir, options.project, machine);
  if (initPid === undefined) {
    throw new Error(`no local host named ${machine} is running under ${dataDir}; \`oakum get machines\` lists them`);
  }

  const argv = command.length > 0 ? command : ["bash"];
  const child = spawn(findProgram("nsenter") ?? "nsenter", [`--target=${initPid}`, "--all", "--", ...argv], {
    env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/root", TERM: process.env.TERM },
    stdio: "inherit",
  });
  await once(child, "exit");
  // A child that was ended by a signal has no exit code.
  process.exitCode = child.exitCode ?? EXIT_STATUS.failure;
}
