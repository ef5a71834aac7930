import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { packageFile } from "../../../libs/base/package-files.js";

export const MAIN = packageFile("dist/test/simulation/system/main.js");

/** Runs the simulation in a process of its own, because it takes over the clock. Resolves to what it prints. */
export function simulate(args, main = MAIN) {
  return text(spawn(process.execPath, [main, ...args], { stdio: ["ignore", "pipe", "inherit"] }).stdout);
}
