import { type Command, Option } from "commander";
import { duration, output, project, repeated, timeout } from "./options.js";

export function addProvisionerCommands(program: Command): void {
  const machine = program.command("machine").description("work with single machines");
  machine
    .command("retry")
    .description("release failed machines' instances, and start them afresh")
    .argument("<name...>")
    .addOption(project())
    .addOption(output())
    .action(async (names, options) => (await import("../commands/machine.js")).retry(names, options));
  machine
    .command("remove")
    .description("remove machines; a cluster drains its own first, and replaces them")
    .argument("<name...>")
    .option("--keep-instance", "leave their instances as they are")
    .addOption(
      new Option("--delete-volumes", "delete their volumes, which are otherwise kept").conflicts("keepInstance"),
    )
    .option("--force", "remove their containers too, and give up on an instance that does not go")
    .option("--force-after <duration>", "when to give up (default: 1m)", duration)
    .option("-y, --yes", "do not ask first")
    .option("--wait", "follow them until they are gone")
    .addOption(timeout())
    .addOption(project())
    .addOption(output())
    .action(async (names, options) => (await import("../commands/machine.js")).remove(names, options));
  machine
    .command("force-drain")
    .description("let a drain that is stuck delete the pods that cannot be evicted")
    .argument("<name>")
    .requiredOption("--reason <text>", "why, for the record")
    .addOption(project())
    .action(async (name, options) => (await import("../commands/machine.js")).forceDrain(name, options));

  const provider = program.command("provider").description("work with providers");
  provider
    .command("pools")
    .description("show a provider's machines by group, and a static one's spare hosts")
    .argument("<name>")
    .addOption(project())
    .addOption(output())
    .action(async (name, options) => (await import("../commands/provider.js")).pools(name, options));
  provider
    .command("check")
    .description(
      "test an external provider's server; this makes and removes one instance, and one resource of each kind",
    )
    .argument("<address>", "HOST:PORT")
    .option("--plaintext", "use no TLS")
    .option("--ca <file>", "the CA of its certificate (default: oakum's own)")
    .option("--setting <key=value>", "as in external.settings; can be repeated", repeated)
    .option("--image <source>", "the image to ask for")
    .addOption(timeout("how long one check may take"))
    .addOption(output())
    .action(async (address, options) => (await import("../commands/provider.js")).check(address, options));
}
