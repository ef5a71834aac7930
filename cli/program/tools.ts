import { Argument, type Command } from "commander";
import { addExamples } from "./examples.js";
import { project } from "./options.js";

/** Comes after all other commands. */
export function addToolCommands(program: Command): void {
  program.showSuggestionAfterError();
  program
    .command("dashboard")
    .description("serve a live, read-only page of the fleet to this machine's browser")
    .option("--listen <host:port>", "a loopback address; port 0 picks a free one", "127.0.0.1:0")
    .addOption(project())
    .action(async (options) => (await import("../commands/dashboard.js")).dashboard(options));
  program
    .command("schema")
    .description("print a JSON Schema of the manifests, for editors")
    .action(async () => (await import("../commands/schema.js")).schema());
  program
    .command("completion")
    .description("print a script that makes a shell complete commands, options and names")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell) => (await import("../commands/completion/run.js")).printScript(shell));
  program
    .command("__complete", { hidden: true })
    .argument("<line>", "the command line, up to the cursor")
    .action(async (line) => (await import("../commands/completion/run.js")).printCandidates(program, line));
  addExamples(program);
}
