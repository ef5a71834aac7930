import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { packageCommand } from "../../program/options.js";

export const agentPackageCommand = packageCommand("agent-package").description(
  "build a package of the agent and Node, for your own package repository",
);

addExamples(agentPackageCommand, { "Build a Debian package": "oakum agent-package oakum-agent.deb" });

export type AgentPackageOptions = OptionsOf<typeof agentPackageCommand>;
