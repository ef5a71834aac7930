import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { collectValues, outputOption, projectOption, timeoutOption } from "../../program/options.js";

const showPools = new Command("pools")
  .description("show a provider's machines by group, and the spare hosts of a static provider")
  .argument("<name>", "the provider's name")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(showPools, { "Show what a provider's machines are used for": "oakum provider pools lab" });

const checkProvider = new Command("check")
  .description(
    "test an external provider's server, by creating and removing one instance and one resource of each kind",
  )
  .argument("<address>", "the server's address, as HOST:PORT")
  .option("--plaintext", "connect without TLS")
  .option("--ca <file>", "the CA that signed the server's certificate (default: oakum's own CA)")
  .option("--setting <key=value>", "a setting, as in a Provider's external.settings; can be repeated", collectValues)
  .option("--image <source>", "the image to request")
  .addOption(timeoutOption("how long one check may take"))
  .addOption(outputOption());

addExamples(checkProvider, {
  "Test a server that you are writing": "oakum provider check 127.0.0.1:9000 --plaintext --setting region=test",
});

export type ShowPoolsOptions = OptionsOf<typeof showPools>;
export type CheckProviderOptions = OptionsOf<typeof checkProvider>;

export const providerCommands = defineGroup("provider", "work with providers", { showPools, checkProvider });
