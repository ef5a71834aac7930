// Random profiles, applied one after another to a real host that administrators keep making untidy.
// OAKUM_TEST_RUNS sets the number of stories, and OAKUM_TEST_SEED chooses them.

import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import fc from "fast-check";
import { withRealHosts } from "../../support/hosts.js";
import { Lab } from "../../support/lab.js";
import { profile } from "../../support/manifests.js";
import { Signer } from "../../support/repository.js";
import { sampleSize } from "../../support/sample-size.js";
import { sequentialTests } from "../../support/sequential-tests.js";
import { startHostWithoutAgent } from "../agent.js";
import { BLOCK_NAMES, blockCases, prepareBlocks, runScripts, withBlocks } from "./blocks.js";
import { aptFaults, checkHost, packagesOn, snapshot } from "./check.js";
import { MESSES, messes, publishPackages, SERVICES, tidy } from "./packages.js";
import { profiles } from "./profiles.js";
import { isSolvable } from "./solver.js";

const SEED = Number(process.env.OAKUM_TEST_SEED ?? 20_261_231);
const SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl u@example.com";

describe("random profiles on an untidy host", await withRealHosts("gpg", "gnupg"), () => {
  // Each story starts on the host as the earlier ones have left it, and the last case counts what they have covered.
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let local;
  let repositories;
  let published;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab, "sudo"));
    await host.sh(": > /etc/apt/sources.list");
    repositories = await publishPackages(host, await new Signer().make());
    published = await prepareBlocks(host);
  });
  after(() => lab.stop());

  /**
   * Clears oakum's holds and sources, and then runs the administrators' scripts. Resolves to the packages they hold.
   */
  async function startFrom(mess) {
    await local.apply({ firewall: { state: "absent" } });
    await tidy(host);
    for (const script of Object.values(mess)) await host.sh(script);
    const installed = await packagesOn(host);
    return Object.keys(installed).filter((name) => installed[name].held);
  }

  /** Asserts that oakum has kept the administrators' holds, and every sound package that is not declared absent. */
  function checkNoHarm({ declared, installed, adminHolds }, afterwards) {
    for (const name of adminHolds) {
      const { version, held } = afterwards[name] ?? {};
      assert.deepEqual(version, installed[name].version, `the hold on ${name} stands`);
      assert.equal(held, true, `the hold on ${name} stands`);
    }
    for (const [name, { whole }] of Object.entries(installed)) {
      if (whole && declared[name]?.state !== "absent") assert.ok(afterwards[name]?.whole, `${name} stays`);
    }
  }

  /** Asserts that the reported changes name every package whose version has changed. */
  function checkReport({ installed }, afterwards, changes) {
    const reported = changes
      .map(({ target, detail }) => `${target} ${detail}`)
      .join(" ")
      .split(/[\s,;()]+/);
    const changed = Object.keys({ ...installed, ...afterwards }).filter(
      (name) => installed[name]?.version !== afterwards[name]?.version,
    );
    assert.deepEqual(
      changed.filter((name) => !reported.includes(name)),
      [],
      "changes that are not reported",
    );
  }

  const blocksRepaired = new Set();

  /** Makes each block drift, and asserts that its check notices, and that the next apply repairs it. */
  async function driftAndRepair(spec, cases) {
    await runScripts(host, cases, "drift");
    for (const [name, each] of Object.entries(cases)) {
      await assert.rejects(runScripts(host, { [name]: each }, "check"), `the check of ${name} misses its drift`);
    }
    await local.apply(spec);
    await runScripts(host, cases, "check");
    for (const name of Object.keys(cases)) blocksRepaired.add(name);
  }

  /** Applies a random profile and checks the outcome. Resolves to whether oakum says that the host is as declared. */
  async function applyAndCheck([drawn, cases], adminHolds) {
    const packages = { ...drawn.packages, ...Object.fromEntries(SERVICES.map((name) => [name, {}])) };
    const basics = { firewall: { state: "absent" }, ...drawn, repositories, packages };
    const spec = withBlocks(basics, cases, published);
    await runScripts(host, cases, "before");
    const situation = {
      declared: packages,
      installed: await packagesOn(host),
      adminHolds,
      hasForeignArchitecture: (await host.sh("dpkg --print-foreign-architectures")) !== "",
    };
    const faultsBefore = await aptFaults(host);

    const { code, stdout, stderr } = await local.run("apply", profile(spec));
    assert.ok(code === 0 || code === 1, stderr);
    const afterwards = await packagesOn(host);
    checkNoHarm(situation, afterwards);
    checkReport(situation, afterwards, JSON.parse(stdout).changes);
    for (const [command, fault] of Object.entries(await aptFaults(host))) {
      assert.ok(command in faultsBefore, `apt-get ${command} worked before: ${fault}`);
    }

    if (code === 1) {
      assert.ok(!isSolvable(situation), `it could have been done: ${stderr}`);
      return false;
    }
    await checkHost(host, basics);
    await runScripts(host, cases, "check");
    const settled = await snapshot(host);
    assert.deepEqual(await local.apply(spec), [], "a second pass changes nothing");
    assert.deepEqual(await snapshot(host), settled, "a second pass changes nothing");
    await driftAndRepair(spec, cases);
    return true;
  }

  const kindsOvercome = new Set();

  async function runStory({ mess, chain }, t) {
    const adminHolds = await startFrom(mess);
    for (const [step, drawn] of chain.entries()) {
      const isReady = await applyAndCheck(drawn, adminHolds).catch((error) => {
        t.diagnostic(JSON.stringify({ mess, profiles: chain.slice(0, step + 1) }));
        throw error;
      });
      t.diagnostic(isReady ? "met" : "refused");
      if (!isReady) continue;
      for (const kind of Object.keys(mess)) kindsOvercome.add(kind);
    }
  }

  const stories = fc.record({
    mess: messes,
    chain: fc.array(fc.tuple(profiles(SSH_KEY), blockCases), { minLength: 2, maxLength: 2 }),
  });
  for (const [index, story] of fc.sample(stories, { seed: SEED, numRuns: sampleSize(6) }).entries()) {
    const start = Object.keys(story.mess).join(", ") || "a tidy host";
    test(`story ${index + 1} of seed ${SEED}, from ${start}: each profile is met, or refused with cause`, (t) =>
      runStory(story, t));
  }

  test("each building block has been declared, has drifted, and has been repaired", () => {
    assert.deepEqual([...blocksRepaired].sort(), BLOCK_NAMES);
  });

  test("a profile has been met after each kind of untidiness", () => {
    assert.deepEqual([...kindsOvercome].sort(), Object.keys(MESSES).sort());
  });
});
