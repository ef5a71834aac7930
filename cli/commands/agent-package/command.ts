import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";

export const agentPackageCommand = new Command("agent-package")
  .description("build a package of the agent and Node, for your own package repository")
  .argument("<file>", "the package file to write, ending in .deb or .rpm")
  .option("--node <path>", "the Node program to include, which sets the architecture (default: the one running oakum)");

addExamples(agentPackageCommand, { "Build a Debian package": "oakum agent-package oakum-agent.deb" });

export type AgentPackageOptions = OptionsOf<typeof agentPackageCommand>;
