import type { Command } from "commander";
import type { HoldCommands } from "../commands/host/local-hold.js";
import { duration, files, output, project, timeout } from "./options.js";

/** The `host` commands that need no server, which the agent's package also has. */
export function addHostCommands(program: Command, holds: () => Promise<HoldCommands>): Command {
  const host = program.command("host").description("work with one host");
  host
    .command("plan")
    .description("show what HostProfiles would change on this very machine, with no server")
    .addOption(files())
    .addOption(output())
    .action(async (options) => (await import("../commands/host/converge.js")).hostPlan(options));
  host
    .command("apply")
    .description("bring this very machine to the state of HostProfiles, with no server")
    .addOption(files())
    .addOption(output())
    .addOption(timeout("how long to wait for another program's package lock"))
    .action(async (options) => (await import("../commands/host/converge.js")).hostApply(options));
  host
    .command("hold")
    .description("stop every change to a host; on the host itself, this needs no hub")
    .argument("[name]", "may be left out on the host itself")
    .requiredOption("--reason <text>", "why, for the next person")
    .option("--for <duration>", "end by itself after this long", duration)
    .option("--drain", "on a Kubernetes node: wait until its pods have left; this needs the server")
    .addOption(timeout("how long --drain waits"))
    .addOption(project())
    .addOption(output())
    .action(async (name, options) => (await holds()).hold(name, options));
  host
    .command("unhold")
    .description("show what a held host's agent will undo, and let it")
    .argument("[name]", "may be left out on the host itself")
    .option("-y, --yes", "do not ask first on a terminal")
    .option("--dry-run", "only show it")
    .addOption(project())
    .addOption(output())
    .action(async (name, options) => (await holds()).unhold(name, options));
  host
    .command("enrol")
    .description("give this machine's agent an identity, by the token in OAKUM_JOIN_TOKEN")
    .requiredOption("--hub <host:port>", "the hub's address")
    .requiredOption("--public-hub <host:port>", "the address of its public listener")
    .option("--replace", "give up the identity that it has")
    .option("--without-systemd", "enrol a container in which you keep `oakum agent` running yourself")
    .action(async (options) => (await import("../commands/host/enrol.js")).hostEnrol(options));
  host
    .command("leftovers")
    .description("list what stays on this machine when the agent is removed")
    .action(async () => (await import("../commands/host/leftovers.js")).leftovers());
  return host;
}
