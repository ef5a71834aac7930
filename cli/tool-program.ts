import { Argument, type Command } from "commander";
import { addExamples } from "./help-examples.js";

/** Comes after all other commands. */
export function addToolCommands(program: Command): void {
  program.showSuggestionAfterError();
  program
    .command("schema")
    .description("print a JSON Schema of the manifests, for editors")
    .action(async () => (await import("./commands/schema.js")).schema());
  program
    .command("completion")
    .description("print a script that makes a shell complete commands, options and names")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell) => (await import("./commands/completion.js")).printScript(shell));
  program
    .command("__complete", { hidden: true })
    .argument("<line>", "the command line, up to the cursor")
    .action(async (line) => (await import("./commands/completion.js")).printCandidates(program, line));
  addExamples(program);
}
