import { Command } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { dataDirOption, projectOption } from "../../program/options.js";

const execInHost = new Command("exec")
  .description("run a command inside a local host")
  .argument("<machine>", "the machine's name")
  .argument("[command...]", "the command to run, after -- (default: a shell)")
  .addOption(dataDirOption())
  .addOption(projectOption());

addExamples(execInHost, {
  "Open a shell in a host": "sudo oakum local exec shop-front-4pn89",
  "Run one command": "sudo oakum local exec shop-front-4pn89 -- systemctl status nginx",
});

export type ExecInHostOptions = OptionsOf<typeof execInHost>;

export const localCommands = defineGroup(
  "local",
  "work with the local provider's hosts, as root on the machine that runs them",
  { execInHost },
);
