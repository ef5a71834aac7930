// Makes systemd start the agent on a Node that an upgrade has brought. The package's own files stay as they are.

import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { AGENT_ARGUMENTS, AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import type { NodeBuild } from "../../../libs/api/index.js";
import { namesIn, readText, replaceFile } from "../../../libs/base/files.js";
import { lastLines, run, tryRun } from "../../../libs/base/programs.js";

const START_SCRIPT = join(AGENT_PATHS.fetchedNodes, "start");
const TRIAL_MARK = join(AGENT_PATHS.fetchedNodes, "trial");
const DROP_IN_TEXT = `# Written by oakum's agent, which an upgrade has moved to another Node.
[Service]
ExecStart=
ExecStart=${START_SCRIPT}
`;

export function nodePathOf({ sha256 }: NodeBuild): string {
  return join(AGENT_PATHS.fetchedNodes, `node-${sha256}`);
}

function execLine(node: string): string {
  return `exec ${node} ${AGENT_ARGUMENTS.join(" ")}`;
}

/**
 * Tries the new Node, then the current one, then the package's. Falling back must not depend on any Node, hence a
 * shell.
 */
function startScript(current: string, trial: string | undefined): string {
  const lines = ["#!/bin/sh"];
  if (trial) lines.push("# A new Node gets one start.", `rm ${TRIAL_MARK} 2>/dev/null && ${execLine(trial)}`);
  lines.push(`${current} --version >/dev/null && ${execLine(current)}`, execLine(AGENT_PATHS.nodeLink));
  return `${lines.join("\n")}\n`;
}

/** Throws unless this Node runs here, with the options that the unit gives it. */
export async function checkNode(node: NodeBuild, signal: AbortSignal): Promise<void> {
  const options = AGENT_ARGUMENTS.filter((word) => word.startsWith("--"));
  const argv = [nodePathOf(node), ...options, "--print", "process.versions.node"] as const;
  const { code, stdout, stderr } = await tryRun(argv, { signal, timeoutMs: 30_000 });
  if (code !== 0) {
    const cause = lastLines(stderr.replaceAll(`${nodePathOf(node)}: `, ""), 2) || `it exited with ${code}`;
    throw new Error(`that Node does not run here (${cause}); install what it lacks, or run the hub on another`);
  }

  // With another version than the hub expects, the host would seem out of date and be upgraded again and again.
  if (stdout.trim() !== node.version) {
    throw new Error(`that Node says that it is ${lastLines(stdout, 1)}; correct the name of its file on the hub`);
  }
}

/** Makes the next start use the new Node, and the starts after it the one that runs now. */
export async function tryNodeOnce(node: NodeBuild): Promise<void> {
  await replaceFile(START_SCRIPT, startScript(process.execPath, nodePathOf(node)), 0o755);
  if ((await readText(AGENT_PATHS.nodeDropIn)) !== DROP_IN_TEXT) {
    await mkdir(dirname(AGENT_PATHS.nodeDropIn), { recursive: true });
    await replaceFile(AGENT_PATHS.nodeDropIn, DROP_IN_TEXT, 0o644);
  }
  await run(["systemctl", "daemon-reload"]);
  await replaceFile(TRIAL_MARK, "");
}

/** Makes every later start use the Node that runs now. */
export async function keepRunningNode(): Promise<void> {
  await replaceFile(START_SCRIPT, startScript(process.execPath, undefined), 0o755);
  await removeOtherNodes(undefined);
}

/** Deletes the Nodes that have been fetched, except the one that runs and the one that is wanted. */
export async function removeOtherNodes(wanted: NodeBuild | undefined): Promise<void> {
  const kept = [START_SCRIPT, process.execPath, wanted && nodePathOf(wanted)];
  for (const name of await namesIn(AGENT_PATHS.fetchedNodes)) {
    const path = join(AGENT_PATHS.fetchedNodes, name);
    if (!kept.includes(path)) await rm(path, { force: true });
  }
}
