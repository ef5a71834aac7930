import { Command, Option } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { optionalFilesOption, projectOption, timeoutOption, yesOption } from "../../program/options.js";

export const destroyCommand = new Command("destroy")
  .description("delete everything that a GitSource or some manifests declare, clusters and their machines first")
  .addOption(
    new Option("--source <name>", "the GitSource to destroy; the source itself is deleted last").conflicts("file"),
  )
  .addOption(optionalFilesOption())
  .option("--delete-volumes", "also delete the machines' volumes; otherwise the volumes and their Providers are kept")
  .addOption(yesOption())
  .addOption(timeoutOption("how long to wait for each resource to be deleted"))
  .addOption(projectOption());

addExamples(destroyCommand, {
  "Delete what some manifests declare": "oakum destroy -f fleet/",
  "Delete a GitSource, and everything that it declares": "oakum destroy --source fleet",
});

export type DestroyOptions = OptionsOf<typeof destroyCommand>;
