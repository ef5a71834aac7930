// The file in which the agent tells its launcher which build to start. The launcher is replaced only with the package,
// so this format must never change.

import { join } from "node:path";
import { AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import type { AgentBuild } from "../../../libs/api/index.js";

export type Builds = Readonly<{
  /** The build in use. If it is unset, the one from the package runs. */
  current?: AgentBuild | undefined;
  /** A new build, which gets one start in which to reach the hub. */
  trial?: (AgentBuild & Readonly<{ started?: boolean }>) | undefined;
  /** The last new build that did not reach the hub. */
  failed?: (AgentBuild & Readonly<{ atMs: number }>) | undefined;
}>;

export const BUILDS_PATH = join(AGENT_PATHS.state, "build.json");
export const BUILDS_FOLDER = join(AGENT_PATHS.state, "builds");

/** How long a new build has to reach the hub. */
export const TRIAL_MS = 20_000;

export function buildPathOf({ sha256 }: AgentBuild): string {
  return join(BUILDS_FOLDER, `${sha256}.cjs`);
}
