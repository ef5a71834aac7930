import { Argument, Command } from "@commander-js/extra-typings";
import { addExamples } from "../../program/examples.js";

export const completionCommand = new Command("completion")
  .description("print a script that makes a shell complete commands, options and names")
  .addArgument(new Argument("<shell>", "the shell to print the script for").choices(["bash", "zsh", "fish"]));

addExamples(completionCommand, {
  "Add this to ~/.bashrc": 'eval "$(oakum completion bash)"',
  "Add this to ~/.zshrc, after compinit": "source <(oakum completion zsh)",
  "Run this once for fish": "oakum completion fish > ~/.config/fish/completions/oakum.fish",
});

/** The hidden command that the scripts call each time Tab is pressed. */
export const completeLineCommand = new Command("__complete").argument("<line>", "the command line, up to the cursor");
