import { Command, Option } from "@commander-js/extra-typings";
import { defineGroup, type OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, parseDuration, projectOption, timeoutOption, yesOption } from "../../program/options.js";

const retryMachines = new Command("retry")
  .description("release the instances of failed machines, and start new ones")
  .argument("<name...>", "the machines' names")
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(retryMachines, { "Retry two failed machines": "oakum machine retry shop-front-4pn89 shop-front-gncgr" });

const removeMachines = new Command("remove")
  .description("remove machines; one that belongs to a cluster is drained first, and replaced")
  .argument("<name...>", "the machines' names")
  .option("--keep-instance", "leave the machines' instances as they are")
  .addOption(
    new Option("--delete-volumes", "also delete the machines' volumes, which are otherwise kept").conflicts(
      "keepInstance",
    ),
  )
  .option("--force", "also remove the machines' containers, and give up on an instance that cannot be released")
  .option("--force-after <duration>", "how long --force tries before it gives up (default: 1m)", parseDuration)
  .addOption(yesOption())
  .option("--wait", "wait until the machines are gone")
  .addOption(timeoutOption())
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(removeMachines, {
  "Make a cluster replace one of its machines": "oakum machine remove shop-front-4pn89 --wait",
  "Give up on an instance that cannot be released": "oakum machine remove build-1 --force --force-after 5m",
});

const forceDrain = new Command("force-drain")
  .description("let a stuck drain delete the pods that cannot be evicted")
  .argument("<name>", "the machine's name")
  .requiredOption("--reason <text>", "why the drain is forced, for the record")
  .addOption(projectOption());

addExamples(forceDrain, {
  "Delete the pods that block a drain": 'oakum machine force-drain prod-web-4pn89 --reason "its owners agreed"',
});

export type RetryMachinesOptions = OptionsOf<typeof retryMachines>;
export type RemoveMachinesOptions = OptionsOf<typeof removeMachines>;
export type ForceDrainOptions = OptionsOf<typeof forceDrain>;

export const machineCommands = defineGroup("machine", "work with individual machines", {
  retryMachines,
  removeMachines,
  forceDrain,
});
