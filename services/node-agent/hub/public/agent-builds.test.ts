import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pino } from "pino";
import { OWN_ARCHITECTURE } from "../../../../libs/agent-package/portable-node.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { release } from "../../../../libs/base/package-files.js";
import { scratch } from "../../../../test/support/scratch.js";
import { AgentBuilds } from "./agent-builds.js";

test("the current release is served with the hub's Node.js, and an earlier one with the Node.js stored for it", async () => {
  const folder = scratch();
  const staleNodeFile = `${release()}-node-99.0.0-${OWN_ARCHITECTURE}`;
  for (const name of [staleNodeFile, "0.0.9.cjs", "0.0.9-node-20.15.0-arm64"]) writeFileSync(join(folder, name), name);
  const builds = new AgentBuilds(folder, pino({ level: "silent" }));
  await builds.keepOwnBuild();

  const current = await builds.find(release(), OWN_ARCHITECTURE);
  assert.deepEqual(current.node, { version: process.versions.node, sha256: sha256(readFileSync(process.execPath)) });
  assert.ok(!readdirSync(folder).includes(staleNodeFile));
  assert.equal((await builds.find("0.0.9", "arm64")).node.version, "20.15.0");
  assert.equal((await builds.find("0.0.9", "amd64")).node, undefined);
});

test("only builds are served from the folder", async () => {
  const builds = new AgentBuilds(scratch(), pino({ level: "silent" }));
  for (const name of ["../key", "1/../../0.1.0.cjs", "1/../x-node-1.2.3-amd64", "packed", ""]) {
    assert.equal(await builds.pathOf(name), undefined, name);
  }
});
