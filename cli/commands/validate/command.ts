import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { filesOption, outputOption } from "../../program/options.js";

export const validateCommand = new Command("validate")
  .description("check manifests without contacting a server")
  .addOption(filesOption())
  .addOption(outputOption())
  .option("--partial", "allow references to resources that the files do not declare");

addExamples(validateCommand, {
  "Check a folder of manifests": "oakum validate -f fleet/",
  "Print one file as oakum reads it": "oakum validate -f cluster.yaml --partial -o yaml",
});

export type ValidateOptions = OptionsOf<typeof validateCommand>;
