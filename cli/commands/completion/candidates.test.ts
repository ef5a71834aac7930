import assert from "node:assert/strict";
import { test } from "node:test";
import { Command, Option } from "@commander-js/extra-typings";
import { program } from "../../oakum.js";
import { complete } from "./candidates.js";

async function offered(root, line) {
  const completion = await complete(root, line);
  return typeof completion === "string" ? completion : completion.map(({ word }) => word).join(" ");
}

const cases = [
  ["completes a command", "oakum sta", "status"],
  ["does not offer a hidden command", "oakum _", ""],
  ["completes a subcommand", "oakum machine ret", "retry"],
  ["completes the command after help", "oakum help sta", "status"],
  ["offers nothing after help and a command", "oakum help status ", ""],
  ["offers nothing after an unknown command", "oakum nonsense ", ""],
  ["completes a flag", "oakum apply --w", "--wait"],
  ["offers flags when no argument is left", "oakum schema ", "--help"],
  ["offers an option's choices", "oakum status -o ", "json yaml"],
  ["completes a value after an equals sign", "oakum status --output=y", "yaml"],
  ["finds the last of several short flags in one word", "oakum get -wo j", "json"],
  ["completes a kind in an open quote, after other options", "oakum get -o json --project=a 'hostp", "hostprofiles"],
  ["offers a kind in the singular when a name must follow", "oakum why -pa hostp", "hostprofile"],
  ["completes a service", "oakum serve n", "node-agent"],
  ["completes an argument's choices", "oakum completion z", "zsh"],
  ["leaves files to the shell", "oakum apply -f ", "files"],
  ["leaves folders to the shell", "oakum up --data-dir ", "folders"],
  ["goes on offering values of a variadic option", "oakum import capi -f a.yaml ", "files"],
  ["ends a variadic option at the next flag", "oakum import capi -f a.yaml --prov", "--provider"],
  ["offers no flags after --", "oakum local exec a -- ls --", ""],
  ["ignores a flag inside a quoted value", 'oakum host hold a --reason "not --for" --fo', "--for"],
];
for (const [name, line, want] of cases) test(name, async () => assert.equal(await offered(program, line), want));

test("completes a new command from its definition alone", async () => {
  const root = new Command("oakum");
  root.command("paint").addOption(new Option("--colour <name>").choices(["red", "green"]));
  assert.equal(await offered(root, "oakum paint --colour g"), "green");
});
