// A balancer that follows its web hosts, while a client keeps asking it for pages.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { hostScratch, realHosts, withRealHosts } from "../support/hosts.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const example = readFileSync(packageFile("examples/web-stack.yaml"), "utf8");
const CLIENT_PAUSE_MS = 20;

/** Asks for pages until it is stopped, and records who has served them and what has failed. */
class Client {
  servedBy = [];
  failures = [];
  #isRunning = true;

  constructor(address) {
    this.ended = this.#run(address);
  }

  async #run(address) {
    while (this.#isRunning) {
      try {
        const options = { headers: { connection: "close" }, signal: AbortSignal.timeout(5_000) };
        const response = await fetch(`http://${address}/`, options);
        const page = await response.text();
        const [, host] = /^Welcome from (\S+)\n$/.exec(page) ?? [];
        if (response.ok && host) this.servedBy.push(host);
        else this.failures.push(`${response.status}: ${page}`);
      } catch (error) {
        this.failures.push(String(error.cause ?? error));
      }
      await sleep(CLIENT_PAUSE_MS);
    }
  }

  stop() {
    this.#isRunning = false;
    return this.ended;
  }
}

describe("examples/web-stack.yaml on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const oakum = new Oakum(join(hostScratch(), "data"));
  let balancer;
  let client;

  const webHosts = () => realHosts(oakum, "-l", "oakum/group=web");
  const withReplicas = (count) => example.replace("replicas: 2", `replicas: ${count}`);

  before(() => oakum.up());
  after(async () => {
    await client?.stop();
    await oakum.deleteCluster("shop").finally(() => oakum.server.stop());
  });

  /** Asserts that the balancer lists just the web group, that each member serves, and that no request has failed. */
  async function assertBalancedOver(count) {
    const hosts = await webHosts();
    assert.equal(hosts.length, count);
    const servers = await balancer.sh("grep '^ *server ' /etc/haproxy/haproxy.cfg");
    const wanted = hosts.map(({ name, address }) => `server ${name} ${address}:8080 check`);
    assert.deepEqual(servers.split(/\n\s*/), wanted);

    const names = hosts.map(({ name }) => name);
    await eventually(() => assert.deepEqual([...new Set(client.servedBy.slice(-30))].sort(), names));
    assert.deepEqual(client.failures, []);
    return names;
  }

  test("it serves as soon as it is Ready", async () => {
    await oakum.converge(example, "10m");
    [balancer] = await realHosts(oakum, "-l", "oakum/group=front");
    client = new Client(balancer.address);
    await assertBalancedOver(2);
  });

  test("a web host has every entry of its profile, and a plan finds nothing to do", async () => {
    const [host] = await webHosts();
    assert.match(await host.sh("getent passwd shop"), /^shop:x:\d{3}:\d{3}::\/srv\/shop:\/usr\/sbin\/nologin$/);
    const attributes = await host.sh("cd /srv/shop; stat -c '%N %a %U' current env site site/installed");
    assert.deepEqual(attributes.split("\n"), [
      "'current' -> '/srv/shop/site' 777 root",
      "'env' 600 shop",
      "'site' 755 shop",
      "'site/installed' 644 shop",
    ]);
    assert.equal(await host.sh("cat /srv/shop/env"), "PASSWORD=replace-me");
    assert.match(
      await host.sh("cat /etc/motd"),
      /^# BEGIN oakum notice\nThis host is managed by oakum.\n# END oakum notice$/m,
    );
    await host.sh("touch /srv/shop/site/a.tmp; systemctl start oakum-timer-tidy; test ! -e /srv/shop/site/a.tmp");
    assert.deepEqual(await oakum.plan(example), []);
  });

  test("no request fails while the group grows", async () => {
    await oakum.converge(withReplicas(3));
    await assertBalancedOver(3);
  });

  test("a leaving host is kept while the balancer cannot drop it, and no request fails as the group shrinks", async () => {
    await oakum.ok(["host", "hold", balancer.name, "--reason", "a test"]);
    await oakum.applyManifest(withReplicas(2));
    await oakum.waitForOutput(
      ["why", "cluster", "shop"],
      new RegExp(`${balancer.name} must first drop shop-web-\\w+ from`),
    );
    // This is longer than the time for which a plain machine is drained.
    await sleep(5_000);
    assert.equal((await webHosts()).length, 3);

    await oakum.ok(["host", "unhold", balancer.name, "--yes"]);
    await oakum.converge(withReplicas(2));
    await assertBalancedOver(2);
  });

  test("no request fails while every web host is replaced", async (t) => {
    const old = await assertBalancedOver(2);
    const following = edited(example, "class: shop\n", "class: shop\n  classRevision: latest\n");
    await oakum.converge(
      edited(
        following,
        "{name: web, machine: {provider: lab}",
        "{name: web, machine: {provider: lab, constraints: {memory: 1GiB}}",
      ),
      "10m",
    );

    const replacements = await assertBalancedOver(2);
    assert.deepEqual(
      replacements.filter((name) => old.includes(name)),
      [],
    );
    t.diagnostic(`${client.servedBy.length} requests were served`);
  });

  test("haproxy has been reloaded and never restarted, and has never had to give up on a server", async () => {
    const journal = await balancer.sh("journalctl --unit=haproxy --output=cat");
    assert.equal(journal.match(/^Started haproxy/gm).length, 1);
    assert.doesNotMatch(journal, /is DOWN/);
  });
});
