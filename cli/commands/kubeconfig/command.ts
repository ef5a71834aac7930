import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { parseDuration, projectOption } from "../../program/options.js";

export const kubeconfigCommand = new Command("kubeconfig")
  .description("print a short-lived kubeconfig for a cluster, issued in your name")
  .argument("<cluster>", "the cluster's name")
  .option("--for <duration>", "how long the kubeconfig is valid, from 10s to 24h (default: 1h)", parseDuration)
  .option("-f, --file <path>", "write the kubeconfig to a file that only you can read")
  .addOption(projectOption());

addExamples(kubeconfigCommand, {
  "Use kubectl for an hour": "oakum kubeconfig prod -f prod.kubeconfig",
  "Print a kubeconfig for a short job": "oakum kubeconfig prod --for 10m",
});

export type KubeconfigOptions = OptionsOf<typeof kubeconfigCommand>;
