// Units that hang, on a real host under a hub.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { serviceFile } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { sequentialTests } from "../support/sequential-tests.js";

const SLEEP = "ExecStart=sleep 1000";
const NEVER_READY = `Type=notify\nTimeoutStartSec=infinity\n${SLEEP}`;

describe("services that hang, under a hub", await withRealHosts(), () => {
  const lab = new Lab();
  const test = sequentialTests(
    async () => (await lab.run(["status", "shop"])).stdout + (await lab.run(["events"])).stdout,
  );
  let host;
  const appProfile = (service) => ({ files: serviceFile("app", service), services: { app: {} } });
  const activeStateOf = (unit) => host.sh(`systemctl show --value --property=ActiveState ${unit}`);

  before(async () => {
    [host] = await lab.start(1);
  });
  after(() => lab.stop());

  test("a restart that hangs is still awaited by a restarted agent, and yields to a corrected unit", async () => {
    const undeclared = (service) => ({ files: serviceFile("app", service, { restart: "app" }) });
    await lab.convergeProfile(appProfile(SLEEP));
    await lab.applyProfile(undeclared(NEVER_READY));
    await lab.waitForState(host, /^Waiting: service app: it is still starting/);
    await host.sh("systemctl restart oakum-agent");
    await lab.convergeProfile(undeclared(SLEEP));
    assert.equal(await activeStateOf("app"), "active");
  });

  test("a stop that hangs yields to a corrected unit", async () => {
    const stuck = appProfile(`${SLEEP}\nExecStop=sleep 1000\nTimeoutStopSec=infinity`);
    await lab.convergeProfile(stuck);
    await lab.applyProfile({ ...stuck, services: { app: { state: "stopped" } } });
    await lab.waitForState(host, /^Waiting: service app: it is still stopping/);
    await lab.convergeProfile(appProfile(SLEEP));
    assert.equal(await activeStateOf("app"), "active");
  });

  test("a start that waits for another unit is not ready, until the profile drops it", async () => {
    await host.put("/etc/systemd/system/base.service", `[Service]\n${NEVER_READY}\n`);
    const files = serviceFile("top", SLEEP, { head: "Wants=base.service\nAfter=base.service" });
    await lab.applyProfile({ files, services: { top: {} } });
    await lab.waitForState(host, /^Waiting: service top: it is still waiting for another unit/);
    await lab.convergeProfile({});
  });
});
