import type { Command } from "commander";

export function addRolloutCommands(program: Command): void {
  program.command("rollout").description("steer a Rollout");
}
