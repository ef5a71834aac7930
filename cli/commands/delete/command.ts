import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption, timeoutOption, yesOption } from "../../program/options.js";

export const deleteCommand = new Command("delete")
  .description("delete a resource, after showing what else is deleted with it")
  .argument("<kind>", "the resource's kind")
  .argument("<name>", "the resource's name")
  .addOption(yesOption())
  .option("--wait", "wait until the resource is gone")
  .addOption(timeoutOption())
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(deleteCommand, {
  "See what would be deleted with a cluster, and confirm": "oakum delete cluster shop",
  "Delete a cluster from a script": "oakum delete cluster shop --yes --wait",
});

export type DeleteOptions = OptionsOf<typeof deleteCommand>;
