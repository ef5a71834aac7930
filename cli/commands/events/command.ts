import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption } from "../../program/options.js";

export const eventsCommand = new Command("events")
  .description("show what has happened, oldest first, and who asked for it")
  .argument("[kind]", "show only the events of this kind of resource")
  .argument("[name]", "show only the events of the resource with this name")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(eventsCommand, {
  "Show everything that has happened": "oakum events",
  "Show one host's history": "oakum events host web-1",
});

export type EventsOptions = OptionsOf<typeof eventsCommand>;
