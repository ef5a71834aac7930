import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption } from "../../program/options.js";

export const statusCommand = new Command("status")
  .description("show the fleet as a table, or one cluster as a tree")
  .argument("[cluster]", "the cluster's name (default: the whole fleet)")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(statusCommand, {
  "Show the fleet": "oakum status",
  "Show a cluster's groups and machines": "oakum status shop",
});

export type StatusOptions = OptionsOf<typeof statusCommand>;
