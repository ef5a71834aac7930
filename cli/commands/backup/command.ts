import { Command } from "@commander-js/extra-typings";
import { addExamples } from "../../program/examples.js";

export const backupCommand = new Command("backup")
  .description("write oakum's own state to a file, encrypted with the master key")
  .argument("<file>", "the file to write, or - for standard output");

addExamples(backupCommand, { "Take a backup while oakum is running": "oakum backup oakum.backup" });
