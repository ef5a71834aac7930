import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";

const importCapi = new Command("capi")
  .description("convert Cluster API v1beta1 or v1beta2 files, and list on standard error what has no equivalent")
  .requiredOption("-f, --file <path...>", "files, folders, or - for standard input")
  .option("--provider <name>", "the Provider for the machines (default: a simulated one, which is also printed)");

addExamples(importCapi, {
  "Convert a cluster and its class, for the Provider lab": "oakum import capi -f capi/ --provider lab > cluster.yaml",
});

export type ImportCapiOptions = OptionsOf<typeof importCapi>;

export const importCommands = defineGroup("import", "convert another tool's files into manifests", { importCapi });
