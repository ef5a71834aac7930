// Staged changes, permits and holds, with nginx on five real hosts.

import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { pageOf, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { runAgentPass } from "./agent.js";

const CONFIG = "/etc/nginx/nginx.conf";
const nginxConfig = (page, more = "") =>
  `pid /run/nginx.pid;\nevents {}\nhttp { server { listen 80; return 200 "${page}"; ${more} } }\n`;
const nginxProfile = (config, more = {}) => ({ software: { nginx: { package: "nginx-light", config } }, ...more });

describe("staged changes on five real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let hosts;
  let host;

  const pages = () => Promise.all(hosts.map(pageOf));
  const everywhere = (page) => hosts.map(() => page);
  const budget = () => lab.get("disruptionbudget", "shop");

  /** Waits until the change has stopped at one host while four wait, and resolves to that host. */
  const waitUntilStopped = () =>
    eventually(async () => {
      const { spec, status } = await budget();
      assert.equal(status.conditions[0].reason, "Stopped");
      assert.equal(status.waitingHosts, 4);
      return hosts.find(({ name }) => name in spec.permits);
    }, 60_000);

  before(async () => {
    hosts = await lab.start(5);
    [host] = hosts;
    await lab.converge(profile(nginxProfile(nginxConfig("one"))), "10m");
  });
  after(() => lab.stop());

  test("a broken nginx config stops at the first host, all five keep serving, and the corrected one goes through", async () => {
    const broken = nginxProfile(nginxConfig("two", "no_such_directive on;"));
    const planned = (await lab.plan(profile(broken))).filter(({ kind }) => kind === "Host");
    assert.deepEqual(
      planned.map(({ target, disruptive }) => [target, disruptive]),
      everywhere([CONFIG, true]),
    );

    await lab.applyProfile(broken);
    const stoppedHost = await waitUntilStopped();
    const waitingHosts = hosts.filter((each) => each !== stoppedHost);

    // Each waiting agent looks at its host once more, and must still leave the config alone.
    await Promise.all(waitingHosts.map(runAgentPass));
    assert.deepEqual(await pages(), everywhere("one"));
    const onDisk = (each) => each.sh(`cat ${CONFIG}; ls -A /etc/nginx | grep oakum || true`);
    for (const each of waitingHosts) assert.equal(await onDisk(each), nginxConfig("one").trim());
    // The first host tries again now and then, and has the broken file in place for as long as nginx reads it.
    await eventually(async () => assert.equal(await onDisk(stoppedHost), nginxConfig("one").trim()));
    assert.deepEqual(Object.keys((await budget()).spec.permits), [stoppedHost.name]);

    const { stdout } = await lab.ok(["status", "shop"]);
    assert.match(
      stdout,
      new RegExp(
        `─ ${stoppedHost.name} .*Failing: file ${CONFIG}: .*unknown directive "no_such_directive" in ${CONFIG}:3`,
      ),
    );
    assert.equal(stdout.match(/─ .*WaitingForPermit/g).length, 4);

    // The corrected config reaches the stopped host first, and then the others one at a time.
    const eventCount = (await lab.events("host")).length;
    await lab.convergeProfile(nginxProfile(nginxConfig("two")));
    assert.deepEqual(await pages(), everywhere("two"));

    const eventHosts = (await lab.events("host")).slice(eventCount).map(({ subject }) => subject.name);
    const hostOrder = eventHosts.filter((name, index) => name !== eventHosts[index - 1]);
    assert.deepEqual(hostOrder[0], stoppedHost.name, eventHosts.join(" "));
    assert.equal(hostOrder.length, 5, eventHosts.join(" "));
  });

  test("a config that passes its check but cannot start takes down one host only, and reverting it repairs that host", async () => {
    const dropIn = "/etc/systemd/system/nginx.service.d/bad.conf";
    const files = { [dropIn]: { content: "[Service]\nExecStartPre=false\n", restart: "nginx" } };
    await lab.applyProfile(nginxProfile(nginxConfig("two"), { files }));
    await eventually(async () =>
      assert.match((await budget()).status.conditions[0].message, /service nginx: cannot (re)?start it/),
    );

    const stoppedHost = await waitUntilStopped();
    const waitingHosts = hosts.filter((each) => each !== stoppedHost);
    assert.deepEqual(await Promise.all(waitingHosts.map(pageOf)), Array(4).fill("two"));

    await lab.convergeProfile(
      nginxProfile(nginxConfig("two"), { files: { [dropIn]: { state: "absent", restart: "nginx" } } }),
    );
    assert.deepEqual(await pages(), everywhere("two"));
  });

  test("a silent host uses up the budget until it is widened", async () => {
    await host.sh("systemctl stop oakum-agent");
    await lab.waitForState(host, /^AgentSilent/);
    await lab.applyProfile(nginxProfile(nginxConfig("four")));
    await lab.waitForOutput(
      ["status"],
      new RegExp(`4 waiting. BudgetUsed: Cluster shop lets 1 host be out at once, and ${host.name} does not report`),
    );
    assert.deepEqual(await pages(), everywhere("two"));

    const { spec } = await lab.get("cluster", "shop");
    await lab.applyManifest(resource("Cluster", "shop", { ...spec, disruption: { maxUnavailable: 5 } }));
    await eventually(async () => assert.deepEqual(await pages(), ["two", "four", "four", "four", "four"]));

    await host.sh("systemctl start oakum-agent");
    await lab.convergeProfile(nginxProfile(nginxConfig("four")));
  });

  const editByHand = () => host.sh(`sed -i s/four/manual/ ${CONFIG}; systemctl restart nginx`);
  const waitForRepair = () => eventually(async () => assert.equal(await pageOf(host), "four"));

  test("a manual edit on a held host stays, also over a reboot, and unhold shows what it undoes", async () => {
    await lab.ok(["host", "hold", host.name, "--reason", "chasing a leak"]);
    assert.match(await lab.stdout(["status"]), new RegExp(`${host.name} .*Ready, held by admin: chasing a leak`));
    await editByHand();
    await host.reboot();
    await lab.waitForState(host, /^Held: held by admin: chasing a leak \(1 difference\)/);

    await lab.convergeProfile(nginxProfile(nginxConfig("four"), { files: { "/srv/new": { content: "" } } }));
    assert.equal(await pageOf(host), "manual");
    assert.equal(await host.sh("ls /srv"), "");
    assert.equal(await hosts[1].sh("ls /srv"), "new");

    const shown = await lab.json(["host", "unhold", host.name, "--dry-run"]);
    assert.deepEqual(
      shown.changes.map(({ target }) => target),
      [CONFIG, "/srv/new"],
    );
    assert.match(
      await lab.stdout(["host", "unhold", host.name]),
      new RegExp(`! write +file ${CONFIG} +content; then restart nginx`),
    );
    await waitForRepair();
  });

  test("a hold placed on the host needs no hub, either side can lift the other's, and one with --for ends", async () => {
    // This hold is placed on the host and lifted through the hub.
    await lab.server.stop();
    await host.run(["oakum", "host", "hold", host.name, "--reason", "no hub"]);
    await editByHand();
    await lab.up();
    await lab.waitForState(host, /^Held: held by root on the host: no hub/);
    assert.equal(await pageOf(host), "manual");
    await lab.ok(["host", "unhold", host.name]);
    await waitForRepair();

    // This hold is placed through the hub and lifted on the host.
    await lab.ok(["host", "hold", host.name, "--reason", "from afar"]);
    await editByHand();
    assert.match(await host.run(["oakum", "host", "unhold"]), /write +file \/etc\/nginx\/nginx.conf/);
    await waitForRepair();
    await eventually(async () => assert.equal((await lab.getHost(host)).spec.hold, undefined));

    // This hold ends by itself.
    await lab.ok(["host", "hold", host.name, "--reason", "briefly", "--for", "6s"]);
    await editByHand();
    assert.equal(await pageOf(host), "manual");
    await waitForRepair();
  });

  test("mode: observe reports drift and changes nothing", async () => {
    await lab.convergeProfile(
      nginxProfile(nginxConfig("five"), { mode: "observe", packages: { hello: {} }, firewall: {} }),
    );
    await lab.waitForState(host, /^Drifted: \d+ differences, only observed/);

    const { pending } = await lab.statusOf(host);
    assert.deepEqual(pending.map(({ action, target }) => `${action} ${target}`).slice(-2), [
      "install hello",
      `write ${CONFIG}`,
    ]);
    assert.deepEqual(await pages(), everywhere("four"));
    assert.equal(await host.versionOf("hello"), undefined);
    assert.equal(await host.sh("nft list tables"), "");
  });

  test("a check's output is withheld when the file is a Secret", async () => {
    const secret = resource("Secret", "site", { data: { config: nginxConfig("six", "planted on;") } });
    const spec = { software: { nginx: { package: "nginx-light", configSecret: { name: "site", key: "config" } } } };
    await lab.applyManifest(documents(secret, profile(spec)));
    await lab.waitForStateOnOneHost(/`nginx -t` refuses it: its words are left out/);
    assert.doesNotMatch(JSON.stringify([await lab.list("hosts"), await lab.json(["events"])]), /planted/);
    await lab.convergeProfile(nginxProfile(nginxConfig("four")));
  });

  test("a program that keeps undoing a repair is reported, and the agent stops repairing", async () => {
    await lab.convergeProfile({ files: { "/srv/fought": { content: "ours" } } });
    await host.run(["systemd-run", "--unit=rival", "sh", "-c", "while sleep 0.7; do echo theirs > /srv/fought; done"]);
    await lab.waitForState(host, /file \/srv\/fought: another program keeps changing it back/);
    await host.sh("systemctl stop rival");
  });

  test("logs are bounded and recorded, and a unit's name stays text", async () => {
    await host.sh("systemd-run --wait --unit=chatty bash -c 'seq 300; printf \"\\033[2Jlast\\n\"; sleep 1'");
    const { lines } = await lab.json(["logs", host.name, "--unit", "chatty", "--lines", "5"]);
    assert.equal(lines.length, 5);
    assert.match(lines.join("\n"), /: 299\n.*: 300\n/);
    assert.ok(!(await lab.stdout(["logs", host.name, "-u", "chatty"])).includes("\x1b"));

    await host.sh(
      "systemd-run --wait --unit=wordy bash -c 'for i in $(seq 400); do printf \"%01000d\\n\" $i; done; sleep 1'",
    );
    const longLog = await lab.stdout(["logs", host.name, "-u", "wordy", "-n", "5000"]);
    assert.ok(longLog.length > 200_000 && longLog.length <= 256 * 1024, `${longLog.length} characters`);
    assert.ok(longLog.includes("0400\n"), "the last line is kept");
    for (const args of [["--unit=--vacuum-size=1"], ["--lines", "5001"]]) {
      assert.equal((await lab.run(["logs", host.name, ...args])).code, 2);
    }

    const recorded = (await lab.eventsOf(host)).find(({ reason }) => reason === "LogsRead");
    assert.equal(recorded.actor, "admin");
    assert.equal(recorded.message, "up to 5 lines of chatty");
  });
});
