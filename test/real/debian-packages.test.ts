// Transactions with Debian's own packages.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab, localCommands } from "../support/lab.js";
import { profile } from "../support/manifests.js";

describe("Debian's own packages", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;

  before(async () => {
    [host] = await lab.start(1);
    local = localCommands(host);
    await forgetAgent(host);
  });
  after(() => lab.stop());

  test("git-core, which git provides, settles", async () => {
    const spec = { packages: { "git-core": {} } };
    assert.ok((await local.apply(spec)).includes("install package git"));
    assert.deepEqual(await local.apply(spec), []);
  });

  test("exim is swapped for postfix under bsd-mailx, and is not removed without that", async () => {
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
    ])
      assert.ok(changes.includes(change), changes.join("\n"));
    assert.ok(await host.versionOf("bsd-mailx"));
    await host.sh("apt-get check");
  });

  test("unattended-upgrades is named until its timer is stopped", async () => {
    await host.install("unattended-upgrades");
    await host.sh("systemctl unmask apt-daily-upgrade.timer apt-daily-upgrade.service");
    await host.put("/etc/systemd/system/apt-daily-upgrade.service", "[Service]\nType=oneshot\nExecStart=true\n");
    await host.sh("systemctl daemon-reload; systemctl start apt-daily-upgrade.timer");
    // A window that is closed, so that nothing is updated.
    const start = new Date(Date.now() + 6 * 3_600_000).toISOString().slice(11, 16);
    const updates = { window: { start, duration: "1h", timeZone: "UTC" } };
    const complaints = async (spec) => (await local.run("apply", profile({ updates, ...spec }))).stderr;
    assert.match(await complaints({}), /unattended-upgrades also installs updates/);
    const services = { "apt-daily-upgrade.timer": { state: "stopped" } };
    assert.doesNotMatch(await complaints({ services }), /unattended-upgrades|error/);
  });
});
