// The example's whole life on real hosts.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isReady } from "../../libs/api/conditions.js";
import { ListRequest } from "../../libs/api/index.js";
import { cgroupVersion } from "../../libs/base/cgroups.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { example } from "../support/example-manifest.js";
import { containerCount, footprint, hostScratch, pageOf, probe, realHosts, withRealHosts } from "../support/hosts.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { runAgentPass } from "./agent.js";

const PAGE = "Managed by oakum\n";
const INDEX = "/var/www/html/index.html";
const CLIENT_PAUSE_MS = 100;

const withReplicas = (count) => example.replace("replicas: 3", `replicas: ${count}`);

/** Acts as a client of a cluster of two: fetches the page from each ready machine, and records how that went. */
async function fetchFromReadyMachines(api, { served, failures }) {
  const { items } = await api.listResources({ kind: "Machine", list: ListRequest.create() });
  const ready = items.map(({ kind }) => kind.value).filter(isReady);
  if (ready.length < 2) failures.push(`only ${ready.length} ready`);

  for (const { metadata, status } of ready) {
    const page = await pageOf({ address: status.addresses[0] }).catch(String);
    if (page === PAGE) served.add(metadata.name);
    else failures.push(`${metadata.name}: ${page}`);
  }
}

const lastByteOf = (address) => Number(address.split(".")[3]);

/**
 * Returns the last bytes of the addresses in an element of an nft set. nft merges two neighbours into a prefix or a
 * range.
 */
function lastBytesIn(element) {
  if (element.prefix) return [lastByteOf(element.prefix.addr), lastByteOf(element.prefix.addr) + 1];
  return (element.range ?? [element]).map(lastByteOf);
}

describe("examples/web-hosts.yaml on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const oakum = new Oakum(join(hostScratch(), "data, with: odd characters"));

  const instanceFolders = () => {
    const [installation] = readdirSync(join(oakum.dataDir, "local"));
    return readdirSync(join(oakum.dataDir, "local", installation, "hosts")).sort();
  };

  // The deadline comes before the agent's timed pass over packages and files, so only its watches can meet it.
  const waitForRepair = (check) => eventually(check, 90_000);
  let footprintBefore;
  let otherContainers;
  let hosts;

  before(async () => {
    footprintBefore = await footprint();
    otherContainers = containerCount();
    await oakum.upUnprepared();
  });
  after(() => oakum.server.stop());

  /** Asserts that there are this many machines, containers and instances, and that all serve. Refreshes `hosts`. */
  async function assertMachineCount(count) {
    const machines = await oakum.list("machines");
    assert.deepEqual(machines.length, count);
    assert.deepEqual(containerCount() - otherContainers, count);
    assert.deepEqual(machines.map(({ status }) => status.instanceId).sort(), instanceFolders());
    hosts = await realHosts(oakum);
    for (const host of hosts) assert.equal(await pageOf(host), PAGE);
  }

  test("after kill -9 in the middle of provisioning, a restart ends with exactly the wanted machines", async () => {
    await oakum.applyManifest(example);
    await eventually(() => assert.ok(instanceFolders().length > 0), 600_000);

    // The first crash comes while instances start, and the second while their agents make changes.
    await oakum.server.stop("SIGKILL");
    await oakum.up();
    await oakum.waitForOutput(["status", "shop"], /making changes/, 120_000);
    await oakum.server.stop("SIGKILL");
    await oakum.up();

    await oakum.converge(example);
    await assertMachineCount(3);
    assert.equal(await oakum.zones(), "abc");
    assert.equal(await oakum.stdout(["local", "exec", hosts[0].name, "--", "hostname"]), `${hosts[0].name}\n`);
  });

  test("a host has the cgroup controllers that pods need", async () => {
    const listing = cgroupVersion() === 2 ? "cat /sys/fs/cgroup/cgroup.controllers" : "ls /sys/fs/cgroup";
    const controllers = (await hosts[0].sh(listing)).split(/[\s,]+/);
    const missing = ["cpu", "cpuset", "memory", "pids"].filter((name) => !controllers.includes(name));
    assert.deepEqual(missing, []);
  });

  test("hosts have no route out, and the link to them forwards nothing", async () => {
    assert.match(await hosts[0].run(["ip", "route"]), /^[\d.]+\/24 dev host0 [^\n]*$/);
    const [link] = (await footprint()).links.filter((name) => !footprintBefore.links.includes(name));
    assert.equal(readFileSync(`/proc/sys/net/ipv4/conf/${link}/forwarding`, "utf8"), "0\n");
  });

  test("a port that listens but is not listed is blocked, and 9100 answers members only", async () => {
    const [host, member] = hosts;
    for (const port of [8080, 9100]) {
      await host.listenOn(port);
      await eventually(async () => assert.ok(await host.reaches("127.0.0.1", port)));
    }

    const ports = [80, 8080, 9100];
    const fromOutside = await Promise.all(ports.map((port) => probe(host, port)));
    assert.deepEqual(fromOutside, ["open", "dropped", "dropped"]);
    const fromMember = await Promise.all(ports.map((port) => member.reaches(host.address, port)));
    assert.deepEqual(fromMember, [true, false, true]);
  });

  test("a removed package, an edited file and a deleted table are each repaired", async () => {
    const [first, second, third] = hosts;
    await third.sh("nft add table ip theirs; nft add chain ip theirs kept");
    await first.sh("apt-get -oDPkg::Lock::Timeout=60 remove --yes nginx-light nginx");
    await second.sh(`echo defaced > ${INDEX}; chmod 600 ${INDEX}; systemctl disable --now nginx`);
    await third.sh("nft delete table inet oakum");
    await waitForRepair(async () => {
      assert.equal(await first.sh("dpkg-query --status nginx-light | grep ^Status"), "Status: install ok installed");
      assert.equal(await pageOf(first), PAGE);
      assert.deepEqual(await pageOf(second), PAGE);
      assert.equal(await second.sh("systemctl is-enabled nginx"), "enabled");
      assert.match(await third.sh("nft list table inet oakum"), /policy drop/);
    });

    const rules = await third.sh("nft list ruleset");
    assert.match(rules, /chain kept/);
    await third.sh("nft insert rule inet oakum input accept");
    await waitForRepair(async () => assert.equal(await third.sh("nft list ruleset"), rules));

    await eventually(async () => {
      const repairs = (await oakum.events("host")).filter(({ reason }) => reason === "DriftRepaired");
      for (const what of [
        "install package nginx-light",
        `write file ${INDEX}`,
        "the table is gone",
        "the table was edited",
      ]) {
        assert.ok(
          repairs.some(({ message }) => message.includes(what)),
          what,
        );
      }
    });
  });

  test("while oakum is down, hosts keep serving, repair drift and come back from a reboot", async () => {
    const [rebooted, drifting] = hosts;
    const oldInit = await rebooted.init();
    const steadyInit = await drifting.init();
    await oakum.server.stop("SIGKILL");
    await drifting.sh(`rm ${INDEX}`);
    await rebooted.try(["systemctl", "reboot"]);
    await waitForRepair(async () => assert.equal(await pageOf(drifting), PAGE));
    await eventually(async () => {
      assert.ok(![oldInit, undefined].includes(await rebooted.init()));
      assert.equal(await pageOf(rebooted), PAGE);
      assert.match(await rebooted.sh("nft list table inet oakum"), /policy drop/);
    }, 120_000);

    await oakum.up();
    await oakum.converge(example);
    await assertMachineCount(3);
    assert.equal(await drifting.init(), steadyInit);
  });

  test("3 → 5 → 2 replicas keeps the zones balanced and the members current", async () => {
    const [original] = hosts;
    const known = hosts.map(({ name }) => name);
    await original.listenOn(9100);
    await oakum.converge(withReplicas(5));
    await assertMachineCount(5);
    assert.equal(await oakum.zones(), "aabbc");
    assert.ok(await hosts.find(({ name }) => !known.includes(name)).reaches(original.address, 9100));

    await oakum.converge(withReplicas(2));
    await assertMachineCount(2);
    assert.equal(new Set(await oakum.zones()).size, 2);
    const set = JSON.parse(await hosts[0].sh("nft --json list set inet oakum cluster_ip")).nftables[1].set;
    assert.deepEqual(set.elem.flatMap(lastBytesIn).sort(), hosts.map(({ address }) => lastByteOf(address)).sort());
  });

  test("applying the same manifest again plans nothing and writes nothing, in the store or on a host", async () => {
    const onHost = () =>
      hosts[0].sh(
        `stat -c '%i %y' ${INDEX} /var/lib/dpkg/status; systemctl show -p MainPID nginx; nft -a list ruleset`,
      );

    const state = async () => [await oakum.revision(), (await oakum.events()).length, await onHost()];
    await oakum.settledRevision();
    const earlier = await state();
    assert.deepEqual(await oakum.plan(withReplicas(2)), []);
    assert.match((await oakum.converge(withReplicas(2))).stdout, /^(\w+ \w+ unchanged\n){4}$/);

    // Each agent checks its host twice, so that it has also had time to report on the first pass.
    for (let pass = 0; pass < 2; pass++) await Promise.all(hosts.map(runAgentPass));
    assert.deepEqual(await state(), earlier);
  });

  test("a profile edit does on the hosts what its plan said, with users' text kept as text", async () => {
    const [host] = hosts;
    const oddPath = "/srv/-rf 'a' $(b) \"c\"";
    const site = "server { listen 8081; return 200 'second site'; }";
    const files = `  files:
    ${JSON.stringify(oddPath)}: {content: "$(reboot)\\n", owner: www-data, mode: 0640}
    /etc/nginx/conf.d/second.conf: {content: "${site}", restart: nginx}
`;
    const manifest = edited(withReplicas(2), "  files:\n", files)
      .replace("telnet: {state: absent}", "hello: {version: 2.10}")
      .replace(
        "{ports: [80]}",
        '{ports: [80, 8080-8085, 8081:8090], from: [10.0.0.0/8, 172.16.0.0/12, 10.1.0.0/16, 192.168.0.0/16, "2001:db8::/32"]}',
      );

    const planned = (await oakum.plan(manifest))
      .filter(({ name }) => name === host.name)
      .map(({ action, target }) => `${action} ${target}`);
    assert.deepEqual(planned, [
      "allow http",
      "install hello",
      "write /etc/nginx/conf.d/second.conf",
      `write ${oddPath}`,
    ]);

    await oakum.converge(manifest);
    assert.equal(await (await fetch(`http://${host.address}:8081/`)).text(), "second site");
    assert.equal(await probe(host, 8090), "refused");
    assert.equal(await probe(host, 8091), "dropped");
    assert.equal(await host.run(["cat", oddPath]), "$(reboot)");
    assert.equal(await host.run(["stat", "-c", "%U %a", oddPath]), "www-data 640");
    assert.equal(await host.sh("apt-mark showhold"), "hello");

    await oakum.converge(
      withReplicas(2)
        .replace("telnet", "hello")
        .replace(/ {2}firewall:[^-]*/, "  firewall: {state: absent}\n"),
    );
    assert.equal(
      await host.sh("apt-mark showhold; command -v hello || true; nft list tables | grep oakum || true"),
      "",
    );
    assert.equal(await host.run(["cat", oddPath]), "$(reboot)");
  });

  test("a staged change with an impossible part stops at the first host, which applies the rest of it", async () => {
    await oakum.applyManifest(
      edited(withReplicas(2), "telnet: {state: absent}", "no-such-package: {}").replace("Managed", "Still managed"),
    );
    await eventually(async () => {
      const { stdout } = await oakum.ok(["status", "shop"]);
      assert.match(stdout, /stopped at .*package no-such-package: no repository has the package/);
      // The first wave goes to whichever host has asked first.
      const first = hosts.find(({ name }) => stdout.includes(`stopped at ${name}`));
      const other = hosts.find((host) => host !== first);
      assert.equal(await pageOf(first), "Still managed by oakum\n");
      assert.deepEqual(await pageOf(other), PAGE);
    }, 120_000);
    await oakum.converge(withReplicas(2));
  });

  test("a new class revision replaces every machine, and a client of the ready hosts sees no failure", async () => {
    const original = await oakum.names("machines");
    const resized = edited(withReplicas(2), "{provider: lab}", "{provider: lab, constraints: {cores: 2}}");
    let isReplacing = true;
    const replacement = oakum
      .converge(edited(resized, "class: web", "class: web\n  classRevision: latest"))
      .finally(() => (isReplacing = false));

    const served = new Set();
    const failures = [];
    await oakum.withApi(async (api) => {
      while (isReplacing) {
        await fetchFromReadyMachines(api, { served, failures });
        await sleep(CLIENT_PAUSE_MS);
      }
    });
    await replacement;
    await assertMachineCount(2);
    assert.deepEqual(failures, []);
    assert.equal(served.size, 4);
    assert.deepEqual(
      hosts.filter(({ name }) => original.includes(name)),
      [],
    );
  });

  test("constraints limit a host, and deleting the cluster leaves no instance, process, mount, link or cgroup", async () => {
    const limited = edited(
      withReplicas(1),
      "{provider: lab}",
      "{provider: lab, constraints: {cores: 1, memory: 1GiB}}",
    );
    await oakum.converge(edited(limited, "class: web", "class: web\n  classRevision: latest"));
    await assertMachineCount(1);

    const cgroups = (await footprint()).cgroups.split("\n").filter((path) => path.endsWith(instanceFolders()[0]));
    const limits = cgroups.flatMap((path) =>
      readdirSync(path)
        .filter((name) => /^memory\.(max|limit_in_bytes)$/.test(name))
        .map((name) => readFileSync(join(path, name), "utf8")),
    );
    assert.deepEqual(limits, [`${2 ** 30}\n`]);

    await oakum.deleteCluster("shop");
    assert.deepEqual(await oakum.names("machines"), []);
    assert.deepEqual(await oakum.names("hosts"), []);
    assert.equal(await oakum.server.stop(), 0);
    assert.deepEqual(await footprint(), footprintBefore);
  });
});
