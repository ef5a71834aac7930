import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";

const rotateCa = new Command("rotate").description(
  "add a new CA beside the old one, and move the agents and your own identity to it",
);

addExamples(rotateCa, { "Start the move to a new CA": "oakum ca rotate" });

const retireCa = new Command("retire")
  .description("stop trusting the old CA, unless that would lock someone out")
  .option("--force", "retire the old CA even if that locks someone out");

addExamples(retireCa, { "Finish the move to the new CA": "oakum ca retire" });

export type RetireCaOptions = OptionsOf<typeof retireCa>;

export const caCommands = defineGroup("ca", "replace the certificate authority", { rotateCa, retireCa });
