import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readElf } from "../../libs/agent-package/elf.js";
import { inspectNode } from "../../libs/agent-package/portable-node.js";
import { run } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

/** A copy of a small, real program, with one string changed. */
function programWith(from, to) {
  const content = readFileSync("/bin/true");
  const at = content.indexOf(from);
  assert.ok(at >= 0, `/bin/true lacks ${from}`);
  content.write(`${to}\0`, at, "latin1");
  const path = join(scratch(), "node");
  writeFileSync(path, content, { mode: 0o755 });
  return path;
}

test("a program's libraries and symbol versions are those that the system's loader finds", async () => {
  const output = await run(["ldd", "--verbose", process.execPath]);
  const [, own] = output.split(/^\t\/.*:$/m);
  const wanted = [...own.matchAll(/(\S+) \((\S+)\) =>/g)].map(([, library, version]) => `${library} ${version}`);
  const { libraries, symbolVersions } = await readElf(process.execPath);
  const found = [...symbolVersions].flatMap(([library, versions]) => versions.map((each) => `${library} ${each}`));
  assert.deepEqual(found.sort(), wanted.sort());
  assert.ok(libraries.includes("libc.so.6"), libraries.join());
  for (const library of libraries) assert.ok(output.includes(library), library);
});

test("what hosts cannot run is refused with its cause and a remedy", async () => {
  const cutShort = join(scratch(), "node");
  writeFileSync(cutShort, readFileSync("/bin/true").subarray(0, 4_000));
  const { loader } = await readElf("/bin/true");
  const cases = [
    [programWith("libc.so.6", "libuv.so"), /is not self-contained: it needs libuv.so, .*nodejs.org/],
    [programWith(loader, "/lib/ld-musl.so.1"), /needs the loader \/lib\/ld-musl.so.1/],
    [cutShort, /is not Node for Linux/],
    [scratch(), /is not Node for Linux/],
    ["/etc/passwd", /is not Node for Linux/],
    ["/bin/true", /does not answer --version as Node does/],
    ["/no/node", /there is no file \/no\/node/],
  ];
  for (const [path, message] of cases) await assert.rejects(inspectNode(path), message);
});

const onAmd64 = unless(process.arch === "x64" ? undefined : "this machine is not amd64");

test("a Node for another architecture, which cannot be asked, tells its version all the same", onAmd64, async () => {
  const MACHINE_OFFSET = 18;
  const ARM64 = 0xb7;
  const path = programWith((await readElf("/bin/true")).loader, "/lib/ld-linux-aarch64.so.1");
  const content = readFileSync(path);
  content.writeUInt16LE(ARM64, MACHINE_OFFSET);
  writeFileSync(path, content);
  await assert.rejects(inspectNode(path), /is no released build of Node/);

  appendFileSync(path, "https://nodejs.org/download/release/v24.1.0/node-v24.1.0.tar.gz");
  const node = await inspectNode(path);
  assert.deepEqual([node.version, node.architecture.deb], ["24.1.0", "arm64"]);
});
