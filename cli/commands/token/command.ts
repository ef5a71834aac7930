import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import {
  collectValues,
  outputOption,
  parseDuration,
  parsePositiveInteger,
  projectOption,
} from "../../program/options.js";

const HOUR_MS = 3_600_000;

const createToken = new Command("create")
  .description("create a join token, and print a command that installs the agent on a host and enrols it")
  .option("--label <key=value>", "a label for the host; can be repeated", collectValues)
  .option("--profile <name>", "a HostProfile for the host; can be repeated", collectValues)
  .option("--name <name>", "the host's name (default: its host name, in lower case)")
  .option("--uses <count>", "how many hosts the token can enrol", parsePositiveInteger, 1)
  .addOption(
    new Option("--ttl <duration>", "how long the token is valid").argParser(parseDuration).default(HOUR_MS, "1h"),
  )
  .option(
    "--hub <host:port>",
    "the address at which the host reaches the hub (default: the one that the hub advertises)",
  )
  .option("--public-hub <host:port>", "the address at which the host reaches the hub's public listener")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(createToken, {
  "Enrol one host under a given name": "oakum token create --name web-1 --profile web",
  "Enrol up to twenty hosts within a day": "oakum token create --uses 20 --ttl 1d --label role=web",
});

const revokeToken = new Command("revoke")
  .description("revoke a join token; the hosts that it has enrolled are not affected")
  .argument("<id>", "the id that `oakum token create` printed")
  .addOption(projectOption());

addExamples(revokeToken, { "Revoke a token that is no longer needed": "oakum token revoke TOKEN_ID" });

export type CreateTokenOptions = OptionsOf<typeof createToken>;
export type RevokeTokenOptions = OptionsOf<typeof revokeToken>;

export const tokenCommands = defineGroup("token", "manage the join tokens that enrol existing hosts", {
  createToken,
  revokeToken,
});
