import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { databaseOption, dataDirOption } from "../../program/options.js";

export const restoreCommand = new Command("restore")
  .description("fill an empty database from a backup; oakum then changes nothing until `oakum resume`")
  .argument("<file>", "a file that `oakum backup` wrote")
  .addOption(dataDirOption())
  .addOption(databaseOption());

addExamples(restoreCommand, {
  "Move from the embedded database to a Postgres server":
    "oakum restore oakum.backup --database-url postgres://oakum@db.example.com/oakum",
});

export type RestoreOptions = OptionsOf<typeof restoreCommand>;
