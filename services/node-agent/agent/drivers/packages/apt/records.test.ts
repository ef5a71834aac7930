import assert from "node:assert/strict";
import { test } from "node:test";
import { accepts, dependencyClosure, parseDependencies, parseRecord } from "./records.js";

const cases = [
  ["lib", [true, true, true]],
  ["lib (<< 2)", [true, false, false]],
  ["lib (<= 2)", [true, true, false]],
  ["lib:any (= 2)", [false, true, false]],
  ["lib (>= 2)", [false, true, true]],
  ["lib(>>2)", [false, false, true]],
];
for (const [field, expected] of cases) {
  test(`the dependency "${field}" accepts the right ones of versions 1, 2 and 3`, () => {
    const [[dependency]] = parseDependencies(field);
    const verdicts = ["1", "2", "3"].map((version) => accepts(dependency, version));
    assert.equal(dependency.name, "lib");
    assert.deepEqual(verdicts, expected);
  });
}

const record = (name, ...fields) => parseRecord([`Package: ${name}`, ...fields].join("\n"), "amd64");

test("only a foreign architecture is part of a package's name", () => {
  const names = ["amd64", "all", "i386"].map((architecture) => record("lib", `Architecture: ${architecture}`).name);
  assert.deepEqual(names, ["lib", "lib", "lib:i386"]);
});

test("a dependency that has an alternative is no constraint", () => {
  const { constraints } = record("web", "Depends: a (= 1), b (= 1) | c,\n d");
  assert.deepEqual(constraints, [{ name: "a", operator: "=", version: "1" }]);
});

test("dependencies are followed through virtual packages and cycles", () => {
  const web = record("web", "Depends: mailer");
  const all = [web, record("exim", "Provides: mailer", "Pre-Depends: lib"), record("lib", "Depends: web"), record("x")];
  const installed = new Map(all.map((each) => [each.name, each]));
  assert.deepEqual([...dependencyClosure([web], installed)], ["web", "exim", "lib"]);
});
