// Services that keep crashing, with the default minReady that other tests shorten.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { localRuns, serviceFile } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const DIES = "ExecStart=sh -c 'sleep 1; exit 1'";
const DIES_ON_DEMAND = "ExecStart=sh -c 'while sleep 1; do test ! -e /srv/die || exit 1; done'";
const NO_START_LIMIT = { head: "StartLimitIntervalSec=0" };

describe("services that keep dying", await withRealHosts(), () => {
  const lab = new Lab();
  const test = sequentialTests(
    async () => (await lab.run(["status", "shop"])).stdout + (await lab.run(["events"])).stdout,
  );
  let host;

  const appProfile = (service, more) => ({
    files: serviceFile("app", service, { ...NO_START_LIMIT, restart: "app" }),
    services: { app: {} },
    ...more,
  });

  const applyOnHost = (spec) => host.try(["oakum", "host", "apply", "-f", "-"], profile(spec));

  /**
   * Samples the host's state for eight seconds of real time, in which its service crashes and restarts several times.
   */
  async function assertNeverReady() {
    for (let sample = 0; sample < 20; sample++) {
      const { reason, message } = readyOf(await lab.getHost(host));
      assert.equal(reason, "Failing", message);
      await sleep(400);
    }
  }

  before(async () => {
    [host] = await lab.start(1, { OAKUM_MIN_READY: "" });
  });
  after(() => lab.stop());

  test("a service that exits after a second fails `apply --wait`", async () => {
    const { code, stderr } = await lab.run(
      ["apply", "-f", "-", "--wait", "--timeout", "90s"],
      profile(appProfile(DIES)),
    );
    assert.equal(code, 1, stderr);
    assert.match(stderr, /service app: it (has stopped working|does not stay up)/);
    await assertNeverReady();
  });

  for (const restart of ["no", "always"]) {
    test(`a service with Restart=${restart} that begins to die later stays unready until it stays up`, async () => {
      await lab.convergeProfile(appProfile(`${DIES_ON_DEMAND}\nRestart=${restart}`, { minReady: "0s" }));
      await host.sh("touch /srv/die");
      await lab.waitForState(host, /^Failing: service app: it does not stay up/);
      await assertNeverReady();
      const { conditions } = await lab.statusOf(host);
      assert.equal(conditions.find(({ type }) => type === "Available").reason, "ServiceDown");
      await host.sh("rm /srv/die");
      await lab.waitForState(host, /^Converged/, 240_000);
    });
  }

  test("a removed user with a process is reported until that ends, and is then deleted", async () => {
    await lab.convergeProfile({ users: { eve: {} }, minReady: "0s" });
    await host.sh("systemd-run --unit=busy --uid=eve sleep 600");
    await lab.applyProfile({ users: { eve: { state: "absent" } }, minReady: "0s" });
    await lab.waitForState(host, /^Failing: user eve: it is locked/);
    await host.sh("systemctl stop busy");
    await lab.waitForState(host, /^Converged/);
    assert.equal((await host.try(["id", "eve"])).code, 1);
  });

  test("with no server, a service that dies, or ends with 0, fails the run", async () => {
    await host.sh("systemctl disable --now app");
    await forgetAgent(host);
    for (const service of [DIES, `${DIES}\nRestart=always`, "ExecStart=sleep 1"]) {
      const { code, stderr } = await applyOnHost(appProfile(service));
      assert.equal(code, 1, stderr);
      assert.match(stderr, /service app: it (has stopped working|does not stay up)/);
    }
  });

  test("with no server, a service that is in a crash loop already fails a run that changes nothing", async () => {
    const spec = appProfile(`${DIES_ON_DEMAND}\nRestart=always`, { minReady: "0s" });
    assert.equal((await applyOnHost(spec)).code, 0);
    await host.sh("touch /srv/die; until [ $(systemctl show --value -p NRestarts app) != 0 ]; do sleep 0.2; done");
    const { code, stderr } = await applyOnHost(spec);
    assert.equal(code, 1, stderr);
    assert.match(stderr, /service app: it does not stay up/);
  });

  test("with no server, a start that never ends, or fails slowly, is rolled back", async () => {
    await host.sh("rm /srv/die; systemctl restart app");
    for (const [service, cause] of [
      ["Type=notify\nTimeoutStartSec=infinity\nExecStart=sleep 1000", /after 10s it is still starting/],
      ["Type=notify\nExecStart=sh -c 'sleep 3; echo no database; sleep 0.5; exit 3'", /no database.*exit status 3/],
    ]) {
      const { code, stderr } = await applyOnHost(appProfile(service, { startupTimeout: "1s" }));
      assert.equal(code, 1, stderr);
      assert.match(stderr, cause);
      assert.match(stderr, /the host has gone back/);
      assert.equal(await host.sh("systemctl is-active app"), "active");
    }
  });

  test("with no server, a one-time unit is reported as failed if a unit that it needs fails, at once or later", async () => {
    for (const seconds of [0, 3]) {
      const files = {
        ...serviceFile("needed", `Type=oneshot\nExecStart=sh -c 'sleep ${seconds}; exit 1'`),
        ...serviceFile("needy", "Type=oneshot\nExecStart=true", {
          head: "Requires=needed.service\nAfter=needed.service",
        }),
      };
      assert.match(
        await localRuns(host).fails({ files, services: { needy: {} }, startupTimeout: "1s" }),
        /service needy: cannot start it/,
      );
    }
  });
});
