// Random profiles, applied one after another to a real host that administrators keep making untidy.
// OAKUM_TEST_RUNS and OAKUM_TEST_SEED choose how many, and which.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import fc from "fast-check";
import { sampleSize } from "../../support/basics.js";
import { withRealHosts } from "../../support/hosts.js";
import { forgetAgent, Lab, localCommands } from "../../support/lab.js";
import { profile } from "../../support/manifests.js";
import { Signer } from "../../support/repository.js";
import { aptFaults, checkHost, packagesOn, snapshot } from "./check.js";
import { MESSES, messes, publishPackages, SERVICES, tidy } from "./packages.js";
import { profiles } from "./profiles.js";
import { isSolvable } from "./solver.js";

const SEED = Number(process.env.OAKUM_TEST_SEED ?? 20_261_231);
const SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl u@example.com";

describe("random profiles on an untidy host", await withRealHosts("gpg", "gnupg"), () => {
  const lab = new Lab();
  let host;
  let local;
  let repositories;

  before(async () => {
    [host] = await lab.start(1);
    local = localCommands(host);
    await host.install("sudo");
    await forgetAgent(host);
    await host.sh(": > /etc/apt/sources.list");
    repositories = await publishPackages(host, await new Signer().make());
  });
  after(() => lab.stop());

  /** Leaves oakum with no holds or sources of its own, and then lets the administrators at the host. */
  async function startFrom(mess) {
    await local.apply({ firewall: { state: "absent" } });
    await tidy(host);
    for (const script of Object.values(mess)) await host.sh(script);
    const installed = await packagesOn(host);
    return Object.keys(installed).filter((name) => installed[name].held);
  }

  /** Whatever the outcome, oakum leaves alone what is not its to change. */
  function checkNoHarm({ declared, installed, adminHolds }, afterwards) {
    for (const name of adminHolds) {
      const { version, held } = afterwards[name] ?? {};
      assert.deepEqual([version, held], [installed[name].version, true], `the hold on ${name} stands`);
    }
    for (const [name, { whole }] of Object.entries(installed)) {
      if (whole && declared[name]?.state !== "absent") assert.ok(afterwards[name]?.whole, `${name} stays`);
    }
  }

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

  /** Resolves to whether oakum says that the host is as declared. */
  async function applyAndCheck(drawn, adminHolds) {
    const packages = { ...drawn.packages, ...Object.fromEntries(SERVICES.map((name) => [name, {}])) };
    const spec = { firewall: { state: "absent" }, ...drawn, repositories, packages };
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
    for (const [command, fault] of Object.entries(await aptFaults(host)))
      assert.ok(command in faultsBefore, `apt-get ${command} worked before: ${fault}`);

    if (code === 1) {
      assert.ok(!isSolvable(situation), `it could have been done: ${stderr}`);
      return false;
    }
    await checkHost(host, spec);
    const settled = await snapshot(host);
    assert.deepEqual([await local.apply(spec), await snapshot(host)], [[], settled], "a second pass changes nothing");
    return true;
  }

  const stories = fc.record({ mess: messes, chain: fc.array(profiles(SSH_KEY), { minLength: 2, maxLength: 2 }) });
  const kindsOvercome = new Set();
  for (const [index, { mess, chain }] of fc.sample(stories, { seed: SEED, numRuns: sampleSize(6) }).entries()) {
    const start = Object.keys(mess).join(", ") || "a tidy host";
    test(`story ${index + 1} of seed ${SEED}, from ${start}: Ready means right, and refusals have a cause`, async (t) => {
      const adminHolds = await startFrom(mess);
      for (const [step, drawn] of chain.entries()) {
        const isReady = await applyAndCheck(drawn, adminHolds).catch((error) => {
          t.diagnostic(JSON.stringify({ mess, profiles: chain.slice(0, step + 1) }));
          throw error;
        });
        t.diagnostic(isReady ? "met" : "refused");
        if (isReady) for (const kind of Object.keys(mess)) kindsOvercome.add(kind);
      }
    });
  }

  test("a profile has been met after each kind of untidiness", () => {
    assert.deepEqual([...kindsOvercome].sort(), Object.keys(MESSES).sort());
  });
});
