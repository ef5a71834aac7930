import { Command, Option } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { optionalFilesOption, outputOption, projectOption } from "../../program/options.js";

export const planCommand = new Command("plan")
  .description("show what applying manifests would change, and in what order")
  .addOption(optionalFilesOption())
  .addOption(
    new Option("--source <name>", "plan this GitSource instead of files, including what it would prune").conflicts(
      "file",
    ),
  )
  .option("--branch <name>", "with --source, plan this branch instead of the source's own")
  .option("--exit-code", "exit with status 4 if there are changes")
  .addOption(projectOption().conflicts("file"))
  .addOption(outputOption().choices(["json", "yaml", "markdown"]));

addExamples(planCommand, {
  "See what an edit would do": "oakum plan -f fleet/",
  "List the changes for a script": "oakum plan -f class.yaml -f cluster.yaml -o json",
});

export type PlanOptions = OptionsOf<typeof planCommand>;
