// What the command line does when its output has nowhere to go, and how it prints text that a terminal would obey.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import fc from "fast-check";
import { parse } from "yaml";
import { tryRun } from "../../libs/base/programs.js";
import { yamlText } from "../../libs/model/manifest/yaml-text.js";
import { CLI } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { sampleSize } from "../support/sample-size.js";
import { scratch } from "../support/scratch.js";

const oakum = new Oakum();
const folder = scratch();
const env = { ...process.env, OAKUM_CONFIG: oakum.config, NODE_EXTRA_CA_CERTS: "" };

/** Text with control characters, line separators and changes of direction. */
const TRICKY = "a\u202eb\u2028c\u009bd\u001be\u007ff\u2066g";
const UNSAFE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/u;

function manifestFile(name, text) {
  const path = join(folder, name);
  writeFileSync(path, text);
  return path;
}

/** Runs a command whose readers have gone before it prints anything. */
async function exitCodeWithClosedPipes(args) {
  const child = spawn(process.execPath, [CLI, ...args], { env, timeout: 60_000 });
  child.stdout.destroy();
  child.stderr.destroy();
  const [code] = await once(child, "exit");
  return code;
}

/** Runs a shell script in which "$@" is the command. */
const inShell = (script, args) => tryRun(["sh", "-c", script, "sh", process.execPath, CLI, ...args], { env });

before(() => oakum.up());
after(() => oakum.server.stop());

test("a closed pipe does not cut a destroy short", async () => {
  // Each kind is deleted and reported before the next.
  const manifest = documents(
    resource("Secret", "login", { data: { text: "x" } }),
    profile({ files: { "/etc/login": { secret: { name: "login", key: "text" } } } }),
  );
  const path = manifestFile("two.yaml", manifest);
  await oakum.ok(["apply", "-f", path]);
  assert.equal(await exitCodeWithClosedPipes(["destroy", "-f", path, "--yes"]), 0);
  assert.deepEqual(await oakum.names("secrets"), []);
});

test("a closed pipe leaves the exit status as it is", async () => {
  const path = manifestFile(
    "stuck.yaml",
    documents(
      resource("Provider", "slow", { type: "simulated", simulated: { startDelay: "1m" } }),
      resource("Machine", "late", { provider: "slow" }),
    ),
  );
  assert.equal(await exitCodeWithClosedPipes(["plan", "-f", path, "--exit-code"]), 4);
  assert.equal(await exitCodeWithClosedPipes(["apply", "-f", path, "--wait", "--timeout", "1s"]), 3);
  assert.equal(await exitCodeWithClosedPipes(["backup", "-"]), 1);
});

test("a command that only follows ends when its reader has gone", async () => {
  assert.equal(await exitCodeWithClosedPipes(["get", "projects", "--watch"]), 0);
});

test("a full disk gives a message and a failure, and the change is still made", async () => {
  const path = manifestFile("full.yaml", profile({ files: { "/etc/long": { content: "x".repeat(9_000) } } }, "full"));
  const full = await inShell('"$@" >/dev/full', ["apply", "-f", path]);
  assert.equal(full.code, 1);
  assert.match(full.stderr, /cannot write the output, so it is incomplete: ENOSPC/);

  // The limit lets the file take only the beginning of the single write that the command makes.
  const partial = await inShell(`ulimit -f 1; "$@" >${folder}/cut`, ["get", "hostprofile", "full", "-o", "yaml"]);
  assert.equal(partial.code, 1);
  assert.match(partial.stderr, /cannot write the output, so it is incomplete: EFBIG/);
});

test("control and direction characters are escaped in data, and read back the same", async () => {
  const files = { "/etc/line": { content: TRICKY }, "/etc/lines": { content: `\u202e\n${"long ".repeat(20)}\n` } };
  await oakum.applyManifest(profile({ files }, "tricky"));
  for (const [format, read] of [
    ["json", JSON.parse],
    ["yaml", parse],
  ]) {
    const { stdout } = await oakum.ok(["get", "hostprofile", "tricky", "-o", format]);
    assert.doesNotMatch(stdout, UNSAFE);
    for (const [path, { content }] of Object.entries(files))
      assert.equal(read(stdout).spec.files[path].content, content);
  }
});

test("control characters are escaped in plans, Markdown and errors", async () => {
  const project = (description) => resource("Project", "default", { description });
  await oakum.applyManifest(project("plain"));
  for (const [args, input] of [
    [["plan", "-f", "-"], project(TRICKY)],
    [["plan", "-f", "-", "-o", "markdown"], project(TRICKY)],
    [["get", TRICKY]],
    [["get", "hosts", `--${TRICKY}`]],
  ]) {
    const { stdout, stderr } = await oakum.run(args, input);
    assert.doesNotMatch(stdout + stderr, UNSAFE);
    assert.match(stdout + stderr, /a\\u202eb\\u2028c\\x9bd/);
  }
});

test("control characters are escaped in the log", async () => {
  await oakum.run(["get", "hosts", "-p", TRICKY]);
  const line = await eventually(() => {
    const found = oakum.server.output.split("\n").find((each) => each.includes("is not a name"));
    assert.ok(found);
    return found;
  });
  assert.doesNotMatch(line, UNSAFE);
  assert.match(JSON.parse(line).error, /a\u202eb\u2028c/);
});

test("any text reads back from YAML as it was", () => {
  const piece = fc.constantFrom(..." \n\t\r\\\"'#:-|a\0\u0085\u009b\u202e\u2028\ufeff", "  ", "word ".repeat(9));
  const text = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(""));
  const readsBack = (key, value) => {
    const data = { list: [value], map: { [key]: value } };
    const printed = yamlText(data);
    assert.doesNotMatch(printed, UNSAFE);
    assert.deepEqual(parse(printed), data);
  };
  fc.assert(fc.property(text, text, readsBack), { numRuns: sampleSize(2_000) });
});
