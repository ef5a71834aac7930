// Package transactions with Debian's real packages, where test/hosts uses small ones of its own.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { startHostWithoutAgent } from "../hosts/agent.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";

describe("Debian's own packages", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab));
  });
  after(() => lab.stop());

  test("the virtual package git-core installs git, and a second apply changes nothing", async () => {
    const spec = { packages: { "git-core": {} } };
    assert.ok((await local.apply(spec)).includes("install package git"));
    assert.deepEqual(await local.apply(spec), []);
  });

  test("exim is swapped for postfix under bsd-mailx, but is not removed without a replacement", async () => {
    await host.install("exim4-daemon-light", "bsd-mailx");
    const absent = { "exim4-daemon-light": { state: "absent" } };
    const { code, stderr } = await local.run("apply", profile({ packages: absent }));
    assert.equal(code, 1);
    assert.match(stderr, /other packages depend on it|it would also remove bsd-mailx/);

    const changes = await local.apply({ packages: { ...absent, postfix: {} } });
    for (const change of [
      "remove package exim4-daemon-light",
      "remove package exim4-config",
      "install package postfix",
    ]) {
      assert.ok(changes.includes(change), changes.join("\n"));
    }
    assert.ok(await host.versionOf("bsd-mailx"));
    await host.sh("apt-get check");
  });

  test("unattended-upgrades causes a warning until its timer is stopped", async () => {
    await host.install("unattended-upgrades");
    await host.sh("systemctl unmask apt-daily-upgrade.timer apt-daily-upgrade.service");
    await host.put("/etc/systemd/system/apt-daily-upgrade.service", "[Service]\nType=oneshot\nExecStart=true\n");
    await host.sh("systemctl daemon-reload; systemctl start apt-daily-upgrade.timer");

    // The window is closed now, so that nothing is updated.
    const start = new Date(Date.now() + 6 * 3_600_000).toISOString().slice(11, 16);
    const updates = { window: { start, duration: "1h", timeZone: "UTC" } };
    const warningsOf = async (spec) => (await local.run("apply", profile({ updates, ...spec }))).stderr;
    assert.match(await warningsOf({}), /unattended-upgrades also installs updates/);
    const services = { "apt-daily-upgrade.timer": { state: "stopped" } };
    assert.doesNotMatch(await warningsOf({ services }), /unattended-upgrades|error/);
  });
});
