import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { collectValues } from "../../program/options.js";

export const demoCommand = new Command("demo")
  .description("start three example hosts or a Kubernetes cluster on this machine, and remove them afterwards")
  .option("--kubernetes", "create the cluster `demo` on two hosts, and fetch a page from one of its pods")
  .option("--kubernetes-version <version>", "the cluster's version (default: one that this machine can run)")
  .option("--libvirt", "use libvirt virtual machines instead of containers")
  .option("--no-acceleration", "use libvirt with emulated processors, for a machine without KVM")
  .option("--with <path>", "more manifests; one with the kind and name of a demo resource replaces it", collectValues)
  .option("--data-dir <dir>", "a new or empty folder to work in")
  .option("--once", "clean up and exit as soon as everything is ready")
  .option("--simulated", "use simulated hosts even if real ones could boot here");

addExamples(demoCommand, {
  "Start three hosts, and keep them until Ctrl-C": "oakum demo",
  "Create a Kubernetes cluster": "oakum demo --kubernetes",
  "Create the cluster on virtual machines": "oakum demo --kubernetes --libvirt",
  "Run the demo once, without root": "oakum demo --once --simulated",
});

export type DemoOptions = OptionsOf<typeof demoCommand>;
