import type { Command } from "commander";
import { allowDestroy, output, project, timeout } from "./options.js";

export function addRolloutCommands(program: Command): void {
  const commands = () => import("../commands/rollout.js");
  const rollout = program.command("rollout").description("follow and steer a Rollout over many clusters");
  const named = (name: string, description: string): Command =>
    rollout.command(name).description(description).argument("<name>").addOption(project()).addOption(output());
  const followed = (name: string, description: string): Command =>
    named(name, description).option("--wait", "follow it until it ends or stops").addOption(timeout());

  followed("status", "show each cluster's wave and state").action(async (name, options) =>
    (await commands()).showRollout(name, options),
  );
  for (const [verb, command] of [
    ["pause", named("pause", "start no more waves; the current one carries on")],
    ["resume", followed("resume", "go on after a pause or a failure")],
    ["abort", named("abort", "end it; clusters keep what they have")],
    [
      "undo",
      followed("undo", "put the clusters back, last wave first, unless Kubernetes has been upgraded").addOption(
        allowDestroy(),
      ),
    ],
  ] as const)
    command.action(async (name, options) => (await commands()).steer(verb, name, options));
}
