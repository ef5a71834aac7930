// The demo on real hosts, from a package that was built in a fresh copy of the sources and installed elsewhere.

import assert from "node:assert/strict";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { run, tryRun } from "../../libs/base/programs.js";
import { freshRepository, needsGitCheckout } from "../support/fresh-repository.js";
import { hostScratch, withRealHosts } from "../support/hosts.js";
import { scratch } from "../support/scratch.js";

const needsRealHosts = await withRealHosts();

/** Installs oakum from an npm source, and asserts that its types, its client and its demo work. */
async function assertWorksFrom(source) {
  const cwd = scratch();
  writeFileSync(join(cwd, "package.json"), "{}");
  await run(["npm", "install", "--no-audit", "--no-fund", source], { cwd });
  assert.ok(existsSync(join(cwd, "node_modules/oakum/dist/types/cli/sdk/index.d.ts")));
  await run([process.execPath, "--input-type=module", "--eval", 'import { connect } from "oakum"'], { cwd });

  const { code, stdout, stderr } = await tryRun([join(cwd, "node_modules/.bin/oakum"), "demo", "--once"], {
    cwd,
    env: { TMPDIR: hostScratch() },
  });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^(shop-front-\w+ http:\/\/[\d.]+\/ Managed by oakum\n){3}$/);
}

describe("outside the checkout", needsGitCheckout, () => {
  test("oakum demo --once passes when installed from npm pack", needsRealHosts, async () => {
    const folder = scratch();
    await run(["npm", "pack", "--pack-destination", folder], { cwd: await freshRepository() });
    await assertWorksFrom(join(folder, readdirSync(folder)[0]));
  });

  test("oakum demo --once passes when installed from a git URL", needsRealHosts, async () => {
    await assertWorksFrom(`git+file://${await freshRepository()}`);
  });

  test("npm start needs neither a lock file nor node_modules", async () => {
    const cwd = await freshRepository(["package-lock.json"]);
    const stdout = await run(["npm", "start", "--silent", "--", "--once", "--simulated"], { cwd });
    assert.match(stdout, /^(shop-front-\w+ \(simulated\): .*\n){3}$/);
  });
});
