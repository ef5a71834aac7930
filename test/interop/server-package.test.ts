// Checks what is in the server's .deb, without installing it. test/real/server-package.test.ts installs it on hosts.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { describeEndOfLife } from "../../libs/agent-package/node-support.js";
import { release } from "../../libs/base/package-files.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { SERVER_PATHS, SERVER_UNIT } from "../../libs/server-package/layout.js";
import { runCli } from "../support/commands.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";

const hasEnded = describeEndOfLife(process.versions.node, Date.now()) !== undefined;

test(
  "a Node that is past its end of life is refused",
  unless(hasEnded ? undefined : "this Node is supported"),
  async () => {
    const file = join(scratch(), "server.deb");
    const { code, stderr } = await runCli(["server-package", file]);
    assert.match(stderr, /^error: Node.js \d+ has had no security fixes since .* with --node/);
    assert.equal(code, 2);
    assert.equal(existsSync(file), false);
  },
);

describe("the server's .deb", unless(await installProgram("systemd-analyze", "systemd")), () => {
  const file = join(scratch(), "server.deb");
  const root = scratch();

  before(async () => {
    const { code, stderr } = await runCli(["server-package", file, "--allow-unsupported-node"]);
    assert.equal(code, 0, stderr);
    await run(["dpkg-deb", "--raw-extract", file, root]);
  });

  test("has a version that rises with Node's, and a private settings file that upgrades keep", async () => {
    const version = await run(["dpkg-deb", "--field", file, "Version"]);
    assert.equal(version.trim(), `${release()}-1.node${process.versions.node}`);
    assert.equal(readFileSync(join(root, "DEBIAN/conffiles"), "utf8"), `${SERVER_PATHS.settings}\n`);
    assert.equal(statSync(join(root, SERVER_PATHS.settings)).mode & 0o777, 0o600);
  });

  test("has every library that oakum imports, and no development tool", async () => {
    const program = join(root, SERVER_PATHS.program);
    // npm fails if a library is missing anywhere in the tree, or has a version that its user does not accept.
    await run(["npm", "ls", "--all", "--omit=dev"], { cwd: program });
    await run([join(root, SERVER_PATHS.node), join(program, "dist/cli/server/services.js")]);
    for (const tool of ["esbuild", "typescript"]) assert.equal(existsSync(join(program, "node_modules", tool)), false);
  });

  test("has a unit that systemd accepts without a remark", async () => {
    const unit = join(scratch(), SERVER_UNIT);
    const text = readFileSync(join(root, SERVER_PATHS.unit), "utf8");
    writeFileSync(unit, text.replaceAll("/usr/libexec/", `${root}/usr/libexec/`));
    const { code, stderr } = await tryRun(["systemd-analyze", "verify", unit]);
    assert.ok(!stderr.includes(SERVER_UNIT), stderr);
    assert.equal(code, 0, stderr);
  });
});
