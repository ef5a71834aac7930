import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { projectOption, timeoutOption, yesOption } from "../../program/options.js";

export const releaseCommand = new Command("release")
  .description("stop managing a Kubernetes cluster, and leave it running")
  .argument("<cluster>", "the cluster's name")
  .option("--to <dir>", "a new folder for the admin kubeconfig and a snapshot of etcd (default: CLUSTER-release)")
  .addOption(yesOption())
  .addOption(timeoutOption("how long to wait for each step"))
  .addOption(projectOption());

addExamples(releaseCommand, { "Go back to managing a cluster yourself": "oakum release prod --to prod-release" });

export type ReleaseOptions = OptionsOf<typeof releaseCommand>;
