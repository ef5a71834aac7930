import { type Command, Option } from "commander";
import { addHostCommands } from "./host.js";
import { duration, output, positive, project, repeated } from "./options.js";

export function addFleetCommands(program: Command): void {
  addHostCommands(program, () => import("../commands/host/hold.js"))
    .command("label")
    .description("set and remove a host's labels")
    .argument("<name>")
    .argument("<label...>", "KEY=VALUE sets one, and KEY- removes one")
    .addOption(project())
    .addOption(output())
    .action(async (name, words, options) => (await import("../commands/host/label.js")).label(name, words, options));
  program
    .command("logs")
    .description("show the end of a host's journal; the request is recorded")
    .argument("<host>")
    .option("-u, --unit <unit>", "only this systemd unit")
    .option("-n, --lines <count>", "at most this many, up to 5000", positive, 200)
    .option("--since <duration>", "only lines younger than this", duration)
    .addOption(project())
    .addOption(output())
    .action(async (host, options) => (await import("../commands/logs.js")).logs(host, options));

  const token = program.command("token").description("enrol hosts that you already have");
  token
    .command("create")
    .description("print a command that installs the agent on a host and enrols it")
    .option("--label <key=value>", "a label for the host; can be repeated", repeated)
    .option("--profile <name>", "a HostProfile for the host; can be repeated", repeated)
    .option("--name <name>", "the host's name (default: its own, in lower case)")
    .option("--uses <count>", "how many hosts it can enrol", positive, 1)
    .addOption(new Option("--ttl <duration>", "how long it lasts").argParser(duration).default(3_600_000, "1h"))
    .option("--hub <host:port>", "where the host reaches the hub (default: what the hub advertises)")
    .option("--public-hub <host:port>", "likewise for the hub's public listener")
    .addOption(project())
    .addOption(output())
    .action(async (options) => (await import("../commands/token.js")).createToken(options));
  token
    .command("revoke")
    .description("end a token; the hosts that it has enrolled stay")
    .argument("<id>")
    .addOption(project())
    .action(async (id, options) => (await import("../commands/token.js")).revokeToken(id, options));
  program
    .command("agent-package")
    .description("pack the agent, with Node, for your own repository")
    .argument("<file>", "ending in .deb or .rpm")
    .option("--node <path>", "the Node program to pack, which sets the architecture (default: this one)")
    .action(async (file, options) => (await import("../commands/agent-package.js")).agentPackage(file, options));
}
