import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { allowDestroyOption, clusterEditCommand } from "../../program/options.js";

export const scaleCommand = clusterEditCommand("scale")
  .description("set the number of machines in one of a cluster's groups")
  .argument("<cluster>", "the cluster's name")
  .argument("<group>", "a worker group's name, or control-plane")
  .argument("<replicas>", "the number of machines")
  .addOption(allowDestroyOption());

addExamples(scaleCommand, {
  "Scale the group front to five machines": "oakum scale shop front 5 --wait",
  "Preview the steps to a larger control plane": "oakum scale prod control-plane 5 --plan",
});

export type ScaleOptions = OptionsOf<typeof scaleCommand>;
