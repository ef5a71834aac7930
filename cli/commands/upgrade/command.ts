import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { allowDestroyOption, clusterEditCommand } from "../../program/options.js";

export const upgradeCommand = clusterEditCommand("upgrade")
  .description("set a cluster's Kubernetes version")
  .argument("<cluster>", "the cluster's name")
  .argument("<version>", "the Kubernetes version, such as 1.36.1")
  .addOption(allowDestroyOption());

addExamples(upgradeCommand, {
  "Preview the steps, in order": "oakum upgrade prod 1.36.1 --plan",
  "Upgrade, and show the progress": "oakum upgrade prod 1.36.1 --wait --timeout 2h",
});

export type UpgradeOptions = OptionsOf<typeof upgradeCommand>;
