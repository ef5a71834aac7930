import { type Command, Option } from "commander";
import { files, output, project, repeated, timeout } from "./options.js";

const source = (): Option => new Option("--source <name>", "the GitSource (default: the project's only one)");

function addSourceCommands(program: Command): void {
  const commands = () => import("../commands/git.js");
  const git = program.command("git").description("work with GitSources");
  const command = (name: string, description: string): Command =>
    git
      .command(name)
      .description(description)
      .argument("[gitsource]", "default: the project's only one")
      .addOption(project());
  command("sync", "fetch and apply now, and say how that went")
    .option("--accept-rewrite", "apply the force-push that is held back")
    .addOption(output())
    .action(async (name, options) => (await commands()).sync(name, options));
  command("run", "for a pipeline: fail unless the newest commit is applied")
    .addOption(new Option("--once", "end when it is applied").conflicts("untilReady"))
    .option("--until-ready", "end when all that it declares has converged, and the current file says so")
    .addOption(timeout("how long --until-ready waits"))
    .addOption(output())
    .action(async (name, options) => (await commands()).run(name, options));
  command("pause", "stop a source, and let others write to its resources").action(async (name, options) =>
    (await commands()).setPaused(name, true, options),
  );
  command("resume", "start it again; git then undoes what others wrote").action(async (name, options) =>
    (await commands()).setPaused(name, false, options),
  );
}

function addSecretCommands(program: Command): void {
  const commands = () => import("../commands/secret.js");
  const secret = program.command("secret").description("keep secrets in git, encrypted with age");
  const command = (name: string, description: string): Command =>
    secret
      .command(name)
      .description(description)
      .addOption(source())
      .addOption(
        new Option(
          "-f, --file <path>",
          "a secrets file in your checkout, in place of a source; needs no server",
        ).conflicts("source"),
      )
      .addOption(project());
  const identity = (): Option => new Option("-i, --identity <file>", "your age key").env("OAKUM_AGE_KEY_FILE");
  command("set", "write one entry from standard input, and push it")
    .argument("<entry>", "SECRET/KEY")
    .action(async (entry, options) => (await commands()).set(entry, options));
  command("get", "print one entry, decrypted with your own key")
    .argument("<entry>", "SECRET/KEY")
    .addOption(identity())
    .action(async (entry, options) => (await commands()).get(entry, options));
  command("delete", "remove one entry, and push that")
    .argument("<entry>", "SECRET/KEY")
    .action(async (entry, options) => (await commands()).remove(entry, options));
  command("list", "show the entries' names, and who can read them")
    .addOption(output())
    .action(async (options) => (await commands()).list(options));
  command("rekey", "encrypt every entry again, for other recipients")
    .option("--add <recipient>", "an age recipient; can be repeated", repeated)
    .option("--remove <recipient>", "likewise", repeated)
    .addOption(identity())
    .action(async (options) => (await commands()).rekey(options));
}

export function addGitCommands(program: Command): void {
  addSourceCommands(program);
  addSecretCommands(program);
  program
    .command("destroy")
    .description("delete all that a GitSource or some manifests declare, clusters and their machines first")
    .addOption(new Option("--source <name>", "a GitSource, which is deleted last").conflicts("file"))
    .addOption(files().makeOptionMandatory(false))
    .option("--delete-volumes", "delete their volumes too; otherwise these stay, and so do their Providers")
    .option("-y, --yes", "do not ask first")
    .addOption(timeout("how long each kind may take to go"))
    .addOption(project())
    .action(async (options) => (await import("../commands/destroy.js")).destroy(options));
}
