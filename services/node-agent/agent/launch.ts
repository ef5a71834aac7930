// Starts the build of the agent that is in use, and falls back from a new one that does not work.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import { BUILDS_PATH, type Builds, buildPathOf, TRIAL_MS } from "./builds.js";

function readBuilds(): Builds {
  try {
    return JSON.parse(readFileSync(BUILDS_PATH, "utf8")) as Builds;
  } catch {
    return {};
  }
}

function writeBuilds(builds: Builds): void {
  writeFileSync(`${BUILDS_PATH}.new`, JSON.stringify(builds), { flush: true });
  renameSync(`${BUILDS_PATH}.new`, BUILDS_PATH);
}

/** Kills a new build that has not reached the hub in time. It runs in its own thread, as the build may hang. */
const WATCHDOG = `setTimeout(() => {
  const { trial } = JSON.parse(require("fs").readFileSync(${JSON.stringify(BUILDS_PATH)}, "utf8"));
  if (trial?.started) process.kill(process.pid, "SIGKILL");
}, ${TRIAL_MS})`;

/** Returns the path of the build to run, and records what that means for a build on trial. */
function selectBuild(): string {
  const { current, trial } = readBuilds();
  if (process.argv[2] === "agent" && trial) {
    if (!trial.started) {
      writeBuilds({ current, trial: { ...trial, started: true } });
      new Worker(WATCHDOG, { eval: true }).unref();
      return buildPathOf(trial);
    }
    // The new build has had its one start, and did not confirm that it works.
    writeBuilds({ current, failed: { ...trial, atMs: Date.now() } });
  }
  return current && existsSync(buildPathOf(current)) ? buildPathOf(current) : AGENT_PATHS.bundle;
}

createRequire(AGENT_PATHS.launcher)(selectBuild());
