import assert from "node:assert/strict";
import { test } from "node:test";
import { findKind } from "../libs/api/kinds.js";
import { splitWords } from "./commands/completion/shell-words.js";
import { program } from "./oakum.js";
import { examplesOf } from "./program/examples.js";

/** Lists the visible commands that have no subcommands, each with its path, such as `oakum host hold`. */
function leafCommands(command, path) {
  if (command.commands.length === 0) return [{ path, command }];
  const visible = command.createHelp().visibleCommands(command);
  return command.commands
    .filter((subcommand) => visible.includes(subcommand))
    .flatMap((subcommand) => leafCommands(subcommand, `${path} ${subcommand.name()}`));
}

/** Takes the arguments of `oakum` out of a line that may also have `sudo`, a pipe or a redirection. */
function argumentsIn(line) {
  const [, text] = /\boakum ([^|>)]*)/.exec(line);
  return splitWords(text.trim());
}

const leaves = leafCommands(program, "oakum");

test("help lists subcommands, but not the hidden command for completion", () => {
  const paths = leaves.map(({ path }) => path);
  assert.ok(paths.includes("oakum machine retry"));
  assert.ok(!paths.includes("oakum __complete"));
});

test("every command's help ends with examples", () => {
  for (const { path, command } of leaves) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    assert.match(help, new RegExp(`\nExamples:\n  # .+\n  .*${path}\\b`));
  }
});

test("every command, argument and option has a description", () => {
  for (const { path, command } of leaves) {
    assert.ok(command.description(), path);
    for (const part of [...command.registeredArguments, ...command.options]) {
      assert.ok(part.description, `${path}: ${part.name()}`);
    }
  }
});

test("every example parses as its own command, and names only kinds that exist", async () => {
  // The handlers are replaced, so that no example is really run.
  let parsedAs;
  for (const { path, command } of leaves) {
    command.action(() => {
      parsedAs = path;
    });
  }

  for (const { path, command } of leaves) {
    for (const { line } of examplesOf(command)) {
      parsedAs = undefined;
      await assert.doesNotReject(program.parseAsync(argumentsIn(line), { from: "user" }), line);
      assert.equal(parsedAs, path, line);

      const kindIndex = command.registeredArguments.findIndex((argument) => argument.name() === "kind");
      const kind = command.args[kindIndex];
      assert.ok(kind === undefined || findKind(kind), line);
    }
  }
});
