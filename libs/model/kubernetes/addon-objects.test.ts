import assert from "node:assert/strict";
import { test } from "node:test";
import { describeObject, parseAddon } from "./addon-objects.js";

const configMap = (name, more = "") => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n${more}`;

test("documents, lists and JSON are read, and empty documents are skipped", () => {
  const list = { apiVersion: "v1", kind: "List", items: [{ apiVersion: "v1", kind: "Pod", metadata: { name: "b" } }] };
  const { objects } = parseAddon(
    `---\n# nothing\n---\n${configMap("a, namespace: x")}---\n${JSON.stringify(list)}\n---\n`,
  );
  assert.deepEqual(objects.map(describeObject), ["ConfigMap x/a", "Pod b"]);
});

test("scalars are parsed as kubectl parses them", () => {
  const text = 'v: [0644, "0644", yes, off, "no", 2024-01-02, ., e2, 1:30]\nbase: &b {k: 1}\nmerged: {<<: *b}\n';
  const [{ v, merged }] = parseAddon(configMap("a", text)).objects;
  assert.deepEqual([v, merged], [[420, "0644", true, false, "no", "2024-01-02", ".", "e2", "1:30"], { k: 1 }]);
});

const hook = (name, events) => configMap(`${name}, annotations: {helm.sh/hook: "${events}"}`);

for (const events of [
  "pre-delete",
  "post-delete",
  "pre-rollback",
  "post-rollback",
  "test",
  "test-success",
  "Pre-Delete, test",
]) {
  test(`a hook for ${events} is left out, even with the name of another object`, () => {
    const { objects, leftOut } = parseAddon(`${configMap("a")}---\n${hook("a", events)}`);
    assert.deepEqual([objects.map(({ metadata }) => metadata), leftOut], [[{ name: "a" }], ["ConfigMap a"]]);
  });
}

for (const events of ["pre-install", "post-upgrade", "pre-delete, Post-Install"]) {
  test(`a hook for ${events} is applied`, () => {
    const { objects, leftOut } = parseAddon(hook("a", events));
    assert.deepEqual([objects.map(describeObject), leftOut], [["ConfigMap a"], []]);
  });
}

test("a hook in a list is left out too, and needs no name", () => {
  const metadata = { generateName: "test-", annotations: { "helm.sh/hook": "test" } };
  const list = { apiVersion: "v1", kind: "List", items: [{ apiVersion: "v1", kind: "Pod", metadata }] };
  assert.deepEqual(parseAddon(JSON.stringify(list)), { objects: [], leftOut: ["item 1 of the document at line 1"] });
});

for (const [text, problem] of [
  ["# nothing", /holds no objects/],
  ["https://example.com/hunter2.yaml", /line 1 is not a Kubernetes object; give manifests/],
  [configMap("a", 'data: {password: "hunter2\n'), /line \d is not valid YAML/],
  [configMap("a", "data: *hunter2"), /aliases/],
  [`${configMap("a")}---\nkind: Pod`, /the document at line 5 needs an apiVersion/],
  [configMap("../hunter2"), /needs a metadata.name/],
  [configMap("a, namespace: .."), /namespace that is not a name/],
  [`${configMap("a")}---\n${configMap("a")}`, /"ConfigMap a" is given twice/],
]) {
  test(`an invalid add-on is refused without showing its values: ${problem.source}`, () =>
    assert.throws(
      () => parseAddon(text),
      ({ message }) => problem.test(message) && !message.includes("hunter2"),
    ));
}
