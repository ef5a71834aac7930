import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { clusterEditCommand } from "../../program/options.js";

export const pauseCommand = clusterEditCommand("pause")
  .description("stop all work on a cluster, and grant its hosts no new permits")
  .argument("<cluster>", "the cluster's name");

addExamples(pauseCommand, { "Stop one cluster where it is": "oakum pause prod" });

export type PauseOptions = OptionsOf<typeof pauseCommand>;
