import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, projectOption } from "../../program/options.js";

export const doctorCommand = new Command("doctor")
  .description("check this client, the installation and a project, and say how to fix each problem")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(doctorCommand, { "Find out what is wrong": "oakum doctor" });

export type DoctorOptions = OptionsOf<typeof doctorCommand>;
