import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { clusterEditCommand, yesOption } from "../../program/options.js";

export const resumeCommand = clusterEditCommand("resume")
  .description("resume a paused cluster, or let oakum make changes again after `oakum restore`")
  .argument("[cluster]", "the cluster's name; leave it out to resume oakum itself after a restore")
  .addOption(yesOption("do not ask for confirmation when resuming after a restore"));

addExamples(resumeCommand, {
  "Resume a cluster, and wait until it has converged": "oakum resume prod --wait",
  "After a restore, see what differs from the backup": "oakum resume --plan",
});

export type ResumeOptions = OptionsOf<typeof resumeCommand>;
