import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { allowDestroyOption, outputOption, projectOption, timeoutOption } from "../../program/options.js";

function commandOnRollout(name: string) {
  return new Command(name)
    .argument("<name>", "the Rollout's name")
    .addOption(projectOption())
    .addOption(outputOption());
}

function commandThatCanWait(name: string) {
  return commandOnRollout(name).option("--wait", "wait until the Rollout ends or stops").addOption(timeoutOption());
}

const showRollout = commandThatCanWait("status").description("show each cluster's wave and state");

addExamples(showRollout, { "Show how far each cluster has got": "oakum rollout status autumn" });

const pauseRollout = commandOnRollout("pause").description("let the current wave finish, but start no more waves");

addExamples(pauseRollout, { "Stop after the current wave": "oakum rollout pause autumn" });

const resumeRollout = commandThatCanWait("resume").description("continue after a pause or a failure");

addExamples(resumeRollout, {
  "After fixing what failed, continue and wait for the end": "oakum rollout resume autumn --wait --timeout 4h",
});

const abortRollout = commandOnRollout("abort").description("end the Rollout, and leave each cluster as it is now");

addExamples(abortRollout, { "End a Rollout early": "oakum rollout abort autumn" });

const undoRollout = commandThatCanWait("undo")
  .description("revert the clusters, last wave first; a Kubernetes upgrade cannot be reverted")
  .addOption(allowDestroyOption());

addExamples(undoRollout, {
  "Return the clusters to their earlier class revisions": "oakum rollout undo autumn --wait",
});

export type RolloutOptions = OptionsOf<ReturnType<typeof commandOnRollout>>;
export type WaitingRolloutOptions = OptionsOf<ReturnType<typeof commandThatCanWait>>;
export type UndoRolloutOptions = OptionsOf<typeof undoRollout>;

export const rolloutCommands = defineGroup("rollout", "follow and control a Rollout across many clusters", {
  showRollout,
  pauseRollout,
  resumeRollout,
  abortRollout,
  undoRollout,
});
