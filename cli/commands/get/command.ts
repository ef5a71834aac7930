import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption } from "../../program/options.js";

export const getCommand = new Command("get")
  .description("list the resources of a kind, or show one resource")
  .argument("<kind>", "a kind of resource, in the singular or the plural")
  .argument("[name]", "the resource's name (default: all resources of the kind)")
  .option("-l, --selector <selector>", "list only the resources with these labels, such as oakum/cluster=shop")
  .option("-w, --watch", "keep running, and print each change")
  .option("--effective", "for one host: show its profiles merged and rendered, and where each part came from")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(getCommand, {
  "List the clusters": "oakum get clusters",
  "Watch one cluster's machines": "oakum get machines -l oakum/cluster=shop --watch",
  "Show everything that is known about a host": "oakum get host web-1 -o yaml",
  "Show all that is declared for a host": "oakum get host web-1 --effective",
});

export type GetOptions = OptionsOf<typeof getCommand>;
