import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption, timeoutOption } from "../../program/options.js";

function commandOnSource(name: string) {
  return new Command(name)
    .argument("[gitsource]", "the GitSource's name (default: the project's only GitSource)")
    .addOption(projectOption());
}

const syncSource = commandOnSource("sync")
  .description("fetch and apply the newest commit now, and report the result")
  .option("--accept-rewrite", "apply a force-pushed commit that oakum is holding back")
  .addOption(outputOption());

addExamples(syncSource, { "Apply the newest commit now": "oakum git sync" });

const runSource = commandOnSource("run")
  .description("apply the newest commit from a pipeline, and fail if it cannot be applied")
  .addOption(new Option("--once", "exit when the commit is applied").conflicts("untilReady"))
  .option("--until-ready", "exit when everything that the commit declares has converged, and the current file says so")
  .addOption(timeoutOption("how long --until-ready waits"))
  .addOption(outputOption());

addExamples(runSource, {
  "In a pipeline, wait until everything has converged": "oakum git run --until-ready --timeout 30m",
});

const pauseSource = commandOnSource("pause").description(
  "stop applying a source, and allow other edits to its resources",
);

addExamples(pauseSource, { "Allow manual edits during an incident": "oakum git pause fleet" });

const resumeSource = commandOnSource("resume").description("apply a source again, which undoes edits made outside git");

addExamples(resumeSource, { "Put git back in charge of the resources": "oakum git resume fleet" });

export type SourceOptions = OptionsOf<ReturnType<typeof commandOnSource>>;
export type SyncSourceOptions = OptionsOf<typeof syncSource>;
export type RunSourceOptions = OptionsOf<typeof runSource>;

export const gitCommands = defineGroup("git", "work with GitSources", {
  syncSource,
  runSource,
  pauseSource,
  resumeSource,
});
