import { type Command, Option } from "commander";
import { database, dataDir, duration, output, project, repeated } from "./options.js";

function addIdentityCommands(program: Command): void {
  const commands = () => import("../commands/identity.js");
  const identity = program.command("identity").description("manage who may call oakum");
  identity
    .command("create")
    .description("make an identity, and write its client.yaml, certificate and key")
    .argument("<name>")
    .option(
      "--role <[project=]role>",
      "viewer, operator or admin, in that project or in --project; can be repeated",
      repeated,
    )
    .option("--installation-admin", "the admin of everything, in place of roles")
    .addOption(
      new Option("--ttl <duration>", "how long it lasts").argParser(duration).default(365 * 86_400_000, "365d"),
    )
    .option("--dir <dir>", "the new folder for its files (default: its name)")
    .addOption(project())
    .addOption(output())
    .action(async (name, options) => (await commands()).createIdentity(name, options));
  identity
    .command("list")
    .description("show yourself, and the identities that you may revoke")
    .addOption(output())
    .action(async (options) => (await commands()).listIdentities(options));
  identity
    .command("renew")
    .description("replace your own key and certificate, and take up a new CA")
    .action(async () => (await commands()).renewIdentity());
  identity
    .command("revoke")
    .description("end an identity, and its open streams")
    .argument("<name>")
    .action(async (name) => (await commands()).revokeIdentity(name));
  identity
    .command("confirm")
    .description("let identities call again that a restore has suspended")
    .argument("<name...>")
    .action(async (names) => (await commands()).confirmIdentities(names));
}

function addKeyCommands(program: Command): void {
  const commands = () => import("../commands/keys.js");
  const masterKey = program.command("master-key").description("replace the key that seals Secrets");
  masterKey
    .command("add")
    .description("add a new key to the key file on this machine")
    .addOption(dataDir())
    .action(async (options) => (await commands()).addMasterKey(options));
  masterKey
    .command("rotate")
    .description("seal everything under the newest key, once every process has it")
    .action(async () => (await commands()).rotateMasterKey());
  const ca = program.command("ca").description("replace the certificate authority");
  ca.command("rotate")
    .description("add a new CA beside the old one, and move the agents and yourself to it")
    .action(async () => (await commands()).rotateCa());
  ca.command("retire")
    .description("stop trusting the old CA, unless that would lock someone out")
    .option("--force", "lock them out")
    .action(async (options) => (await commands()).retireCa(options));
}

/** The commands for those who run oakum for others. */
export function addAdminCommands(program: Command): void {
  addIdentityCommands(program);
  addKeyCommands(program);
  program
    .command("backup")
    .description("copy oakum's own state into a file, sealed under the master key")
    .argument("<file>", "or - for standard output")
    .action(async (file) => (await import("../commands/backup.js")).backup(file));
  program
    .command("restore")
    .description("fill an empty database from a backup; oakum then only observes until `oakum resume`")
    .argument("<file>")
    .addOption(dataDir())
    .addOption(database())
    .action(async (file, options) => (await import("../commands/restore.js")).restore(file, options));
  program
    .command("doctor")
    .description("check this client, the installation and a project, and say how to mend what is wrong")
    .addOption(project())
    .addOption(output())
    .action(async (options) => (await import("../commands/doctor/run.js")).doctor(options));
}
