// A health check on two real hosts, under edits that fail.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const healthCheck = {
  unhealthyConditions: [
    { type: "Ready", status: "False", timeout: "2s" },
    { type: "Available", status: "False", timeout: "2s" },
    { type: "Connected", status: "False", timeout: "2s" },
  ],
  startupTimeout: "30s",
};
const group = { name: "app", machine: { provider: "here" }, profiles: ["web"], healthCheck };

function appProfile({ command = "/bin/sleep infinity", ...more } = {}) {
  const unit = `[Service]\nExecStart=${command}\n[Install]\nWantedBy=multi-user.target\n`;
  return {
    files: { "/etc/systemd/system/app.service": { content: unit, restart: ["app"] } },
    services: { app: {} },
    minReady: "1s",
    startupTimeout: "5s",
    ...more,
  };
}

const MISSPELT_PROFILE = appProfile({ packages: { "hotp-no-such": {} } });

describe("a health check on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let originalNames;

  /** Waits until the health check keeps at least `amount` unhealthy machines, for a cause that matches. */
  function waitForKeptMachines(count, cause) {
    return eventually(async () => {
      const { waits } = (await lab.get("cluster", "shop")).status;
      const matching = waits.filter(({ reason, message }) => reason === "ProfilesNotMet" && cause.test(message));
      assert.ok(matching.length >= count, JSON.stringify(waits));
    }, 120_000);
  }

  async function assertNoneReplaced() {
    assert.deepEqual(await lab.names("machines"), originalNames);
    assert.doesNotMatch(await lab.stdout(["events"]), /Remediating/);
  }

  before(async () => {
    await lab.up();
    const manifest = documents(
      resource("Provider", "here", { type: "local" }),
      profile(appProfile()),
      resource("ClusterClass", "app", { provisioner: "plain", workers: { deployments: [group] } }),
      resource("Cluster", "shop", {
        class: "app",
        workers: { deployments: [{ name: "app", class: "app", replicas: 2 }] },
      }),
    );
    await lab.converge(manifest, "10m");
    lab.hosts = await realHosts(lab);
    originalNames = await lab.names("machines");
  });
  after(() => lab.stop());

  test("a config that stops a service gets no machine replaced", async () => {
    await lab.applyProfile(appProfile({ command: "/bin/false" }));
    await waitForKeptMachines(1, /same profiles: .*\bapp\b/);
    await lab.convergeProfile(appProfile());
    await assertNoneReplaced();
  });

  test("a probe that fails gets no machine replaced", async () => {
    await lab.applyProfile(appProfile({ probes: { port: { tcp: { port: 9 } } } }));
    await waitForKeptMachines(1, /same profiles: .*probe port/);
    await lab.convergeProfile(appProfile());
    await assertNoneReplaced();
  });

  test("a misspelt package fails the profile, the hosts stay, and `why` says what to do", async () => {
    await lab.applyProfile(MISSPELT_PROFILE);
    await waitForKeptMachines(1, /hotp-no-such/);
    assert.match(await lab.stdout(["why", "cluster", "shop"]), /is kept.*hotp-no-such.*correct its profiles/s);
    await assertNoneReplaced();
    for (const host of lab.hosts) assert.equal(await host.run(["systemctl", "is-active", "app"]), "active");
  });

  test("a host that dies under a failing profile is replaced, and its replacement is kept until the profile is corrected", async () => {
    const [dead, survivor] = lab.hosts;
    // The host is silenced and not powered off, because the provider would boot it again.
    await dead.sh("systemctl disable --now app oakum-agent");
    await eventually(async () => assert.ok(!(await lab.names("machines")).includes(dead.name)), 120_000);

    await waitForKeptMachines(1, /has not come up within 30s.*hotp-no-such/);
    const withReplacement = await lab.names("machines");
    assert.ok(withReplacement.includes(survivor.name));

    await lab.convergeProfile(appProfile());
    assert.deepEqual(await lab.names("machines"), withReplacement);
    assert.equal((await lab.stdout(["events"])).match(/Remediating/g)?.length, 1);
  });
});
