import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { optionalFilesOption, projectOption, timeoutOption } from "../../program/options.js";

export const adoptCommand = new Command("adopt")
  .description("take over a running kubeadm cluster as it is, and print its manifest")
  .argument("<cluster>", "the name to give the cluster")
  .addOption(
    optionalFilesOption("a manifest to apply first, with a static Provider that lists the hosts; can be repeated"),
  )
  .option("--provider <name>", "the static Provider to use, if there are several")
  .option(
    "-l, --selector <labels>",
    "the labels of the cluster's hosts, as KEY=VALUE,…, if other clusters' hosts are enrolled too",
  )
  .option("--discard-edits", "adopt the cluster even though its next upgrade will discard manual edits on its nodes")
  .option("--dry-run", "only enrol the hosts and print the manifest; applying that manifest then adopts the cluster")
  .addOption(timeoutOption("how long to wait for each step"))
  .addOption(projectOption());

addExamples(adoptCommand, {
  "Enrol the hosts that a Provider lists, and take over their cluster": "oakum adopt prod -f rack.yaml",
  "Only print the manifest that would be applied": "oakum adopt prod -l site=berlin --dry-run",
});

export type AdoptOptions = OptionsOf<typeof adoptCommand>;
