import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { dataDirOption } from "../../program/options.js";

const addMasterKey = new Command("add")
  .description("add a new key to the key file on this machine")
  .addOption(dataDirOption());

addExamples(addMasterKey, { "Run this on the machine that has the key file": "oakum master-key add" });

const rotateMasterKey = new Command("rotate").description(
  "encrypt everything again with the newest key, once every process has that key",
);

addExamples(rotateMasterKey, { "Run this once every service has the new key file": "oakum master-key rotate" });

export type AddMasterKeyOptions = OptionsOf<typeof addMasterKey>;

export const masterKeyCommands = defineGroup("master-key", "replace the key that encrypts Secrets", {
  addMasterKey,
  rotateMasterKey,
});
