// Permits and holds, with nginx on five real hosts. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";
import { pageOf, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const CONFIG = "/etc/nginx/nginx.conf";
const serving = (page, more = "") =>
  `pid /run/nginx.pid;\nevents {}\nhttp { server { listen 80; return 200 "${page}"; ${more} } }\n`;
const site = (config, more = {}) => ({ software: { nginx: { package: "nginx-light", config } }, ...more });

describe("changes that spread over five real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let hosts;
  let host;
  const pages = () => Promise.all(hosts.map(pageOf));
  const everywhere = (page) => hosts.map(() => page);
  const budget = () => lab.json(["get", "disruptionbudget", "shop"]);
  const stopped = () =>
    eventually(async () => {
      const { spec, status } = await budget();
      assert.deepEqual([status.conditions[0].reason, status.waitingHosts], ["Stopped", 4]);
      return hosts.find(({ name }) => name in spec.permits);
    }, 60_000);

  before(async () => {
    hosts = await lab.start(5);
    [host] = hosts;
    await lab.converge(profile(site(serving("one"))), "10m");
  });
  after(() => lab.stop());

  test("a broken nginx config stops at the first host, all five keep serving, and the corrected one goes through", async () => {
    const broken = site(serving("two", "no_such_directive on;"));
    const planned = (await lab.plan(profile(broken))).filter(({ kind }) => kind === "Host");
    assert.deepEqual(
      planned.map(({ target, disruptive }) => [target, disruptive]),
      everywhere([CONFIG, true]),
    );
    await lab.applyProfile(broken);
    const first = await stopped();
    await sleep(5_000);
    assert.deepEqual(await pages(), everywhere("one"));
    const onDisk = (each) => each.sh(`cat ${CONFIG}; ls -A /etc/nginx | grep oakum || true`);
    for (const each of hosts.filter((each) => each !== first)) assert.equal(await onDisk(each), serving("one").trim());
    // The first host tries again now and then, and has the broken file in place for as long as nginx reads it.
    await eventually(async () => assert.equal(await onDisk(first), serving("one").trim()));
    assert.deepEqual(Object.keys((await budget()).spec.permits), [first.name]);
    const { stdout } = await lab.ok(["status", "shop"]);
    assert.match(
      stdout,
      new RegExp(`─ ${first.name} .*Failing: file ${CONFIG}: .*unknown directive "no_such_directive" in ${CONFIG}:3`),
    );
    assert.equal(stdout.match(/─ .*WaitingForPermit/g).length, 4);

    const seen = (await lab.json(["events", "host"])).items.length;
    await lab.convergeProfile(site(serving("two")));
    assert.deepEqual(await pages(), everywhere("two"));
    const story = (await lab.json(["events", "host"])).items.slice(seen).map(({ subject }) => subject.name);
    const turns = story.filter((name, index) => name !== story[index - 1]);
    assert.deepEqual([turns[0], turns.length], [first.name, 5], story.join(" "));
  });

  test("a config that passes its check but cannot start takes down one host only, and going back mends it", async () => {
    const files = {
      "/etc/systemd/system/nginx.service.d/bad.conf": { content: "[Service]\nExecStartPre=false\n", restart: "nginx" },
    };
    await lab.applyProfile(site(serving("two"), { files }));
    await eventually(async () =>
      assert.match((await budget()).status.conditions[0].message, /service nginx: cannot (re)?start it/),
    );
    const first = await stopped();
    assert.deepEqual(await Promise.all(hosts.filter((each) => each !== first).map(pageOf)), [
      "two",
      "two",
      "two",
      "two",
    ]);
    await lab.convergeProfile(
      site(serving("two"), { files: { [Object.keys(files)[0]]: { state: "absent", restart: "nginx" } } }),
    );
    assert.deepEqual(await pages(), everywhere("two"));
  });

  test("a silent host uses up the budget until it is widened", async () => {
    await host.sh("systemctl stop oakum-agent");
    await lab.waitForState(host, /^AgentSilent/);
    await lab.applyProfile(site(serving("four")));
    await eventually(async () => {
      assert.match(
        (await lab.ok(["status"])).stdout,
        new RegExp(`4 waiting. BudgetUsed: Cluster shop lets 1 host be out at once, and ${host.name} does not report`),
      );
    });
    assert.deepEqual(await pages(), everywhere("two"));
    const { spec } = await lab.json(["get", "cluster", "shop"]);
    await lab.ok(["apply", "-f", "-"], resource("Cluster", "shop", { ...spec, disruption: { maxUnavailable: 5 } }));
    await eventually(async () => assert.deepEqual(await pages(), ["two", "four", "four", "four", "four"]));
    await host.sh("systemctl start oakum-agent");
    await lab.convergeProfile(site(serving("four")));
  });

  const editByHand = () => host.sh(`sed -i s/four/manual/ ${CONFIG}; systemctl restart nginx`);
  const repaired = () => eventually(async () => assert.equal(await pageOf(host), "four"));

  test("a manual edit on a held host stays, also over a reboot, and unhold shows what it undoes", async () => {
    await lab.ok(["host", "hold", host.name, "--reason", "chasing a leak"]);
    assert.match((await lab.ok(["status"])).stdout, new RegExp(`${host.name} .*Ready, held by admin: chasing a leak`));
    await editByHand();
    await host.reboot();
    await lab.waitForState(host, /^Held: held by admin: chasing a leak \(1 difference\)/);
    await lab.convergeProfile(site(serving("four"), { files: { "/srv/new": { content: "" } } }));
    assert.deepEqual(
      [await pageOf(host), await host.sh("ls /srv"), await hosts[1].sh("ls /srv")],
      ["manual", "", "new"],
    );

    const shown = await lab.json(["host", "unhold", host.name, "--dry-run"]);
    assert.deepEqual(
      shown.changes.map(({ target }) => target),
      [CONFIG, "/srv/new"],
    );
    assert.match(
      (await lab.ok(["host", "unhold", host.name])).stdout,
      new RegExp(`! write +file ${CONFIG} +content; then restart nginx`),
    );
    await repaired();
  });

  test("a hold placed on the host needs no hub, either side can lift the other's, and one with --for ends", async () => {
    await lab.server.stop();
    await host.run(["oakum", "host", "hold", host.name, "--reason", "no hub"]);
    await editByHand();
    await lab.up();
    await lab.waitForState(host, /^Held: held by root on the host: no hub/);
    assert.equal(await pageOf(host), "manual");
    await lab.ok(["host", "unhold", host.name]);
    await repaired();

    await lab.ok(["host", "hold", host.name, "--reason", "from afar"]);
    await editByHand();
    assert.match(await host.run(["oakum", "host", "unhold"]), /write +file \/etc\/nginx\/nginx.conf/);
    await repaired();
    await eventually(async () => assert.equal((await lab.getHost(host)).spec.hold, undefined));

    await lab.ok(["host", "hold", host.name, "--reason", "briefly", "--for", "6s"]);
    await editByHand();
    assert.equal(await pageOf(host), "manual");
    await repaired();
  });

  test("mode: observe reports drift and changes nothing", async () => {
    await lab.convergeProfile(site(serving("five"), { mode: "observe", packages: { hello: {} }, firewall: {} }));
    await lab.waitForState(host, /^Drifted: \d+ differences, only observed/);
    const { pending } = await lab.statusOf(host);
    assert.deepEqual(pending.map(({ action, target }) => `${action} ${target}`).slice(-2), [
      "install hello",
      `write ${CONFIG}`,
    ]);
    assert.deepEqual(
      [await pages(), await host.versionOf("hello"), await host.sh("nft list tables")],
      [everywhere("four"), undefined, ""],
    );
  });

  test("a check's words are withheld when the file is a Secret", async () => {
    const secret = resource("Secret", "site", { data: { config: serving("six", "planted on;") } });
    const spec = { software: { nginx: { package: "nginx-light", configSecret: { name: "site", key: "config" } } } };
    await lab.ok(["apply", "-f", "-"], documents(secret, profile(spec)));
    await lab.waitForStateOnOneHost(/`nginx -t` refuses it: its words are left out/);
    assert.doesNotMatch(JSON.stringify([await lab.list("hosts"), await lab.json(["events"])]), /planted/);
    await lab.convergeProfile(site(serving("four")));
  });

  test("a program that keeps undoing a repair is named instead of fought for ever", async () => {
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
    assert.ok(!(await lab.ok(["logs", host.name, "-u", "chatty"])).stdout.includes("\x1b"));
    await host.sh(
      "systemd-run --wait --unit=wordy bash -c 'for i in $(seq 400); do printf \"%01000d\\n\" $i; done; sleep 1'",
    );
    const long = (await lab.ok(["logs", host.name, "-u", "wordy", "-n", "5000"])).stdout;
    assert.ok(long.length > 200_000 && long.length <= 256 * 1024 && long.includes("0400\n"), String(long.length));
    for (const args of [["--unit=--vacuum-size=1"], ["--lines", "5001"]])
      assert.equal((await lab.run(["logs", host.name, ...args])).code, 2);
    const recorded = (await lab.eventsOf(host)).find(({ reason }) => reason === "LogsRead");
    assert.deepEqual([recorded.actor, recorded.message], ["admin", "up to 5 lines of chatty"]);
  });
});
