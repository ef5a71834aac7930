import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { databaseOption, dataDirOption } from "../../program/options.js";

export const initCommand = new Command("init")
  .description("create the master key, the CA and the admin's certificate, unless they already exist")
  .addOption(dataDirOption())
  .addOption(databaseOption())
  .option(
    "--address <host:port>",
    "the address at which clients reach the topology service; separate the addresses of replicas with commas",
    "127.0.0.1:7443",
  );

addExamples(initCommand, {
  "Prepare an installation whose services run as separate processes":
    "oakum init --database-url postgres://oakum@db.example.com/oakum --address oakum.example.com:7443",
});

export type InitOptions = OptionsOf<typeof initCommand>;
