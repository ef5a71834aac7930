// Starts the build of the agent that is in use, and falls back from a new one that does not work.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import { BUILDS_PATH, type Builds, pathOf, TRIAL_MS } from "./builds.js";

function read(): Builds {
  try {
    return JSON.parse(readFileSync(BUILDS_PATH, "utf8")) as Builds;
  } catch {
    return {};
  }
}

function write(builds: Builds): void {
  writeFileSync(`${BUILDS_PATH}.new`, JSON.stringify(builds), { flush: true });
  renameSync(`${BUILDS_PATH}.new`, BUILDS_PATH);
}

/** In a thread of its own, so that it also ends a build that hangs. */
const WATCHDOG = `setTimeout(() => {
  const { trial } = JSON.parse(require("fs").readFileSync(${JSON.stringify(BUILDS_PATH)}, "utf8"));
  if (trial?.started) process.kill(process.pid, "SIGKILL");
}, ${TRIAL_MS})`;

function choose(): string {
  const { current, trial } = read();
  if (process.argv[2] === "agent" && trial) {
    write(
      trial.started
        ? { current, failed: { ...trial, atMs: Date.now() } }
        : { current, trial: { ...trial, started: true } },
    );
    if (!trial.started) {
      new Worker(WATCHDOG, { eval: true }).unref();
      return pathOf(trial);
    }
  }
  return current && existsSync(pathOf(current)) ? pathOf(current) : AGENT_PATHS.bundle;
}

createRequire(AGENT_PATHS.launcher)(choose());
