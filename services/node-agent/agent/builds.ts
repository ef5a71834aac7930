// What the launcher and the agent share. The launcher changes only with the package, so this format must not.
import { join } from "node:path";
import { AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import type { AgentBuild } from "../../../libs/api/index.js";

export type Builds = Readonly<{
  /** Unset runs the one from the package. */
  current?: AgentBuild | undefined;
  /** Gets one start, in which it must reach the hub. */
  trial?: (AgentBuild & Readonly<{ started?: boolean }>) | undefined;
  failed?: (AgentBuild & Readonly<{ atMs: number }>) | undefined;
}>;

export const BUILDS_PATH = join(AGENT_PATHS.state, "build.json");
export const BUILDS_FOLDER = join(AGENT_PATHS.state, "builds");
export const TRIAL_MS = 20_000;

export const pathOf = ({ sha256 }: AgentBuild): string => join(BUILDS_FOLDER, `${sha256}.cjs`);
