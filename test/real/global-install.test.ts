// `npm install --global` into a folder of the test's own, from a packed file and from a git URL.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { lstatSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { before, describe, test } from "node:test";
import { release } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { freshRepository, needsGitCheckout } from "../support/fresh-repository.js";
import { profile } from "../support/manifests.js";
import { condaNode, oneFileNode } from "../support/node-builds.js";
import { scratch } from "../support/scratch.js";

/** Node 20 comes with npm 10. It is installed here, because a machine's own npm is often a later one. */
async function withNpm10() {
  const prefix = scratch();
  await run(["npm", "install", "--prefix", prefix, "--no-audit", "--no-fund", "npm@10"]);
  return [join(prefix, "node_modules/.bin"), dirname(process.execPath)];
}

/** Each resolves to the folders that come first on the PATH. */
const TOOLS = {
  "this Node and npm 10": withNpm10,
  "Node 24 and its npm": async () => [dirname(await oneFileNode(24)), join(await condaNode(24), "bin")],
};

/** Asserts that the command runs a server, takes a manifest and packs the agent. */
async function assertWorks(command, path, t) {
  const env = { PATH: path, OAKUM_DATA_DIR: join(scratch(), "data") };
  const oakum = (args, input) => run([command, ...args], { env, input, cwd: "/" });
  const server = spawn(command, ["up", "--listen", "127.0.0.1:0"], {
    env: { ...process.env, ...env },
    stdio: "ignore",
  });
  const exited = once(server, "exit");
  t.after(() => {
    server.kill();
    return exited;
  });

  await eventually(() => oakum(["health"]), 120_000);
  assert.match(await oakum(["apply", "-f", "-"], profile({ packages: { curl: {} } })), /web created/);
  const agent = join(scratch(), "agent.deb");
  await oakum(["agent-package", agent]);
  assert.equal((await run(["dpkg-deb", "--field", agent, "Version"])).trim(), release());
}

describe("npm install --global", needsGitCheckout, () => {
  const sources = {};

  before(async () => {
    sources["a git URL"] = `git+file://${await freshRepository()}`;
    const folder = scratch();
    await run(["npm", "pack", "--pack-destination", folder], { cwd: await freshRepository() });
    sources["a packed file"] = join(folder, readdirSync(folder)[0]);
  });

  for (const [tools, findFolders] of Object.entries(TOOLS)) {
    for (const source of ["a packed file", "a git URL"]) {
      test(`works from ${source}, with ${tools}`, async (t) => {
        const path = [...(await findFolders()), process.env.PATH].join(":");
        const prefix = scratch();
        const options = ["--global", "--prefix", prefix, "--no-audit", "--no-fund"];
        await run(["npm", "install", ...options, sources[source]], { cwd: scratch(), env: { PATH: path } });

        assert.ok(lstatSync(join(prefix, "lib/node_modules/oakum")).isDirectory(), "it is a link into npm's cache");
        await assertWorks(join(prefix, "bin/oakum"), path, t);
      });
    }
  }
});
