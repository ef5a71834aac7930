import assert from "node:assert/strict";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { scratch } from "../../test/support/scratch.js";
import { collectRuntimeFiles } from "./runtime-files.js";

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/** Writes a library that exports its label, followed by those of its dependencies. */
function library(folder, label, dependencies = [], more = {}) {
  const ranges = Object.fromEntries(dependencies.map((name) => [name, "*"]));
  write(join(folder, "package.json"), JSON.stringify({ name: label, dependencies: ranges, ...more }));
  const imports = dependencies.map((name) => `require("${name}")`);
  write(join(folder, "index.js"), `module.exports = ["${label}", ${imports.join()}]`);
}

test("a copy loads the same versions as an original whose libraries are beside it, and has no others", async () => {
  const modules = join(scratch(), "node_modules");
  const root = join(modules, "app");
  library(root, "app", ["a", "b"], { files: ["index.js", "lib", "absent", "!*.md"], devDependencies: { tool: "*" } });
  library(join(root, "node_modules/b"), "b2");
  library(join(modules, "a"), "a", ["b", "@scope/c"], { optionalDependencies: { elsewhere: "*" } });
  library(join(modules, "b"), "b1");
  library(join(modules, "@scope/c"), "c", ["b"]);
  library(join(modules, "tool"), "tool");
  for (const name of ["lib/x.test.js", "lib/x.js.map", "lib/x.d.ts", "unpublished.js"]) write(join(root, name), "");

  const destination = scratch();
  const copies = await collectRuntimeFiles(root, destination);
  for (const [path, source] of copies) cpSync(source, path);

  assert.deepEqual(createRequire(import.meta.url)(destination), ["app", ["a", ["b1"], ["c", ["b1"]]], ["b2"]]);
  const others = [...copies.values()].filter((path) => /tool|\/lib\/x|unpublished/.test(path.slice(modules.length)));
  assert.deepEqual(others, []);
});

test("a library that is not installed is named", async () => {
  const root = scratch();
  library(root, "app", ["not-there"]);
  await assert.rejects(collectRuntimeFiles(root, "/opt"), /app needs the library not-there, which is not installed/);
});
