// `oakum demo` as a new user runs it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isRoot } from "../../libs/base/folders.js";
import { packageFile } from "../../libs/base/package-files.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { CLI } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { containerCount, footprint, hostScratch, withRealHosts } from "../support/hosts.js";
import { scratch } from "../support/scratch.js";

const needsRealHosts = await withRealHosts();
const NOBODY = 65534;

test("npm start -- --once ends with each host's page and leaves nothing behind", needsRealHosts, async () => {
  const before = await footprint();
  const TMPDIR = hostScratch();
  const { code, stdout, stderr } = await tryRun(["npm", "start", "--silent", "--", "--once"], {
    cwd: packageFile("."),
    env: { TMPDIR },
  });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^(shop-front-\w+ http:\/\/[\d.]+\/ Managed by oakum\n){3}$/);
  assert.deepEqual(await footprint(), before);
  assert.deepEqual(
    readdirSync(TMPDIR).filter((name) => name.startsWith("oakum")),
    [],
  );
});

test("Ctrl-C while hosts are booting leaves nothing behind", needsRealHosts, async () => {
  const before = await footprint();
  const containersBefore = containerCount();
  const demo = spawn(process.execPath, [CLI, "demo"], {
    detached: true,
    stdio: "ignore",
    env: { ...process.env, TMPDIR: hostScratch() },
  });
  await eventually(() => assert.ok(containerCount() > containersBefore), 300_000);

  // A terminal sends Ctrl-C to the whole process group.
  process.kill(-demo.pid, "SIGINT");
  await once(demo, "exit");
  assert.deepEqual(await footprint(), before);
});

/**
 * Resolves to an argv that runs oakum as `nobody`, from a copy in `folder`, since that user may not read the
 * checkout.
 */
async function commandAsNobody(folder, home) {
  const files = ["dist", "examples", "node_modules", "package.json"].map(packageFile);
  await run(["cp", "-r", ...files, process.execPath, folder]);
  await run(["chmod", "-R", "a+rX", folder]);
  chmodSync(folder, 0o755);
  chownSync(home, NOBODY, NOBODY);

  const asNobody = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
  return [...asNobody, join(folder, "node"), join(folder, "dist/cli/main.js")];
}

test("a user who is not root gets simulated hosts, and is told why", async () => {
  const folder = scratch();
  const home = join(folder, "home");
  mkdirSync(home);
  const command = isRoot() ? await commandAsNobody(folder, home) : [process.execPath, CLI];

  const env = { HOME: home, TMPDIR: home, XDG_CACHE_HOME: join(home, "cache"), OAKUM_CACHE_DIR: "" };
  const { code, stdout, stderr } = await tryRun([...command, "demo", "--once"], { cwd: home, env });
  assert.equal(code, 0, stderr);
  assert.match(stderr, /Using simulated hosts: real hosts need (root|Linux)/);
  assert.match(stdout, /^(shop-front-\w+ \(simulated\): .*\n){3}$/);
  assert.deepEqual(
    readdirSync(home).filter((name) => name !== "cache"),
    [],
  );
});
