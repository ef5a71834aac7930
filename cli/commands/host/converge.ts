// `oakum host plan` and `oakum host apply`, which run the agent's drivers on this machine without a server.

import { hostname } from "node:os";
import { Assignment, type Change } from "../../../libs/api/index.js";
import { codeOf, UsageError } from "../../../libs/base/errors.js";
import { release } from "../../../libs/base/package-files.js";
import { count } from "../../../libs/base/text.js";
import { goalOf } from "../../../services/node-agent/agent/drivers/driver.js";
import { convergeOnce } from "../../../services/node-agent/agent/one-run.js";
import { ownFolder, prepareOwnFolder, withOwnHost } from "../../../services/node-agent/agent/own-host.js";
import { preview } from "../../../services/node-agent/agent/system/preview.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { TimeoutError } from "../../failure.js";
import { printChanges } from "../../output/changes.js";
import type { OutputOptions } from "../../output/formats.js";
import { printNote, warn } from "../../output/terminal.js";
import type { HostApplyOptions, HostPlanOptions } from "./command.js";
import { readAssignment } from "./local-assignment.js";

function printChangesOnThisHost(changes: readonly Change[], options: OutputOptions): void {
  const named = changes.map((change) => ({ ...change, kind: "Host", name: hostname() }));
  printChanges(named, options);
}

export async function planHost(options: HostPlanOptions): Promise<void> {
  const goal = goalOf(await readAssignment(options.file));
  if (process.platform !== "linux") {
    throw new Error("only a Linux machine can be a host; `oakum validate` checks the files");
  }

  const system = await realSystem(ownFolder.path, release()).catch((error: unknown) => {
    if (codeOf(error) === "EACCES") throw new Error("only root can see what oakum has done on this host; use sudo");
    throw error;
  });
  const { changes, warnings } = await preview(system, goal);
  warn(warnings);
  printChangesOnThisHost(changes, options);
}

async function requireNotEnrolled(): Promise<void> {
  await prepareOwnFolder();
  const identity = await ownFolder.identity();
  if (identity) {
    throw new UsageError(
      `this machine is enrolled as ${identity.host}, so its agent would undo this; use \`oakum apply\``,
    );
  }
}

/** Brings this host to the assignment's state, and prints each step when it is done and each new reason to wait. */
function converge(assignment: Assignment, deadline: AbortSignal): ReturnType<typeof convergeOnce> {
  let lastWaitMessage = "";
  const observer = {
    done({ action, area, target }: Change): void {
      printNote(`${action} ${area} ${target}`);
    },
    waiting({ message }: Readonly<{ message: string }>): void {
      if (message !== lastWaitMessage) printNote(message);
      lastWaitMessage = message;
    },
  };

  return withOwnHost(async (system) => {
    const earlierState = await ownFolder.permitted();
    const before = earlierState && Assignment.fromPartial({ state: earlierState });
    const result = await convergeOnce(system, { assignment, before }, observer, deadline);

    const hasConverged = result.problems.length === 0 && result.pending.length === 0;
    if (hasConverged) await ownFolder.keepPermitted(goalOf(assignment).state);
    return result;
  });
}

export async function applyToHost(options: HostApplyOptions): Promise<void> {
  const assignment = await readAssignment(options.file);
  await requireNotEnrolled();

  const deadline = AbortSignal.timeout(options.timeout);
  const { changes, pending, problems, warnings } = await converge(assignment, deadline);
  warn(warnings);
  warn(pending.map(({ action, area, target }) => `only observed, so not done: ${action} ${area} ${target}`));
  printChangesOnThisHost(changes, options);
  if (problems.length === 0) return;

  const problemLines = problems.map(({ area, target, message }) => `  ${area} ${target}: ${message}`);
  const message = [`${count(problems.length, "thing")} could not be done`, ...problemLines].join("\n");
  throw deadline.aborted ? new TimeoutError(message) : new Error(message);
}
