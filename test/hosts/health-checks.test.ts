// A health check on two real hosts, under edits that fail. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { eventually } from "../support/basics.js";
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

function app({ command = "/bin/sleep infinity", ...more } = {}) {
  const unit = `[Service]\nExecStart=${command}\n[Install]\nWantedBy=multi-user.target\n`;
  return {
    files: { "/etc/systemd/system/app.service": { content: unit, restart: ["app"] } },
    services: { app: {} },
    minReady: "1s",
    startupTimeout: "5s",
    ...more,
  };
}
const MISSPELT = app({ packages: { "hotp-no-such": {} } });

describe("a health check on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let names: string[];

  /** Waits until the check has judged that many machines, and has kept them for a cause that matches. */
  function kept(amount: number, cause: RegExp) {
    return eventually(async () => {
      const { waits } = (await lab.json(["get", "cluster", "shop"])).status;
      const own = waits.filter(({ reason, message }) => reason === "ProfilesNotMet" && cause.test(message));
      assert.ok(own.length >= amount, JSON.stringify(waits));
    }, 120_000);
  }

  async function assertNoneReplaced() {
    assert.deepEqual(await lab.names("machines"), names);
    assert.doesNotMatch((await lab.ok(["events"])).stdout, /Remediating/);
  }

  before(async () => {
    await lab.up();
    const manifest = documents(
      resource("Provider", "here", { type: "local" }),
      profile(app()),
      resource("ClusterClass", "app", { provisioner: "plain", workers: { deployments: [group] } }),
      resource("Cluster", "shop", {
        class: "app",
        workers: { deployments: [{ name: "app", class: "app", replicas: 2 }] },
      }),
    );
    await lab.converge(manifest, "10m");
    lab.hosts = await realHosts(lab);
    names = await lab.names("machines");
  });
  after(() => lab.stop());

  test("a config that stops a service costs no machine", async () => {
    await lab.applyProfile(app({ command: "/bin/false" }));
    await kept(1, /same profiles: .*\bapp\b/);
    await lab.convergeProfile(app());
    await assertNoneReplaced();
  });

  test("nor does a probe that fails", async () => {
    await lab.applyProfile(app({ probes: { port: { tcp: { port: 9 } } } }));
    await kept(1, /same profiles: .*probe port/);
    await lab.convergeProfile(app());
    await assertNoneReplaced();
  });

  test("a misspelt package fails the profile, the hosts stay, and `why` says what to do", async () => {
    await lab.applyProfile(MISSPELT);
    await kept(1, /hotp-no-such/);
    assert.match((await lab.ok(["why", "cluster", "shop"])).stdout, /is kept.*hotp-no-such.*correct its profiles/s);
    await assertNoneReplaced();
    for (const host of lab.hosts) assert.equal(await host.run(["systemctl", "is-active", "app"]), "active");
  });

  test("a host that dies meanwhile is replaced, and its replacement is kept until the profile is corrected", async () => {
    const [dead, survivor] = lab.hosts;
    // The provider would boot a host again that was powered off.
    await dead.sh("systemctl disable --now app oakum-agent");
    await eventually(async () => assert.ok(!(await lab.names("machines")).includes(dead.name)), 120_000);
    await kept(1, /has not come up within 30s.*hotp-no-such/);
    const withReplacement = await lab.names("machines");
    assert.ok(withReplacement.includes(survivor.name));

    await lab.convergeProfile(app());
    assert.deepEqual(await lab.names("machines"), withReplacement);
    assert.equal((await lab.ok(["events"])).stdout.match(/Remediating/g)?.length, 1);
  });
});
