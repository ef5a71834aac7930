import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption } from "../../program/options.js";

export const whyCommand = new Command("why")
  .description("explain what a resource is waiting for, down to the root causes, and how to unblock it")
  .argument("<kind>", "the resource's kind")
  .argument("<name>", "the resource's name")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(whyCommand, {
  "Find out what is blocking a cluster": "oakum why cluster prod",
  "Find out why a host has not applied a change": "oakum why host web-1",
});

export type WhyOptions = OptionsOf<typeof whyCommand>;
