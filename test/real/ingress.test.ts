// keepalived and nginx on real hosts.

import assert from "node:assert/strict";
import { get } from "node:http";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { addressBeside } from "../hosts/agent.js";
import { eventually } from "../support/eventually.js";
import { probe, realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

/**
 * keepalived takes an address after it has missed three adverts, which are half a second apart. This is twice as
 * long.
 */
const VRRP_TAKEOVER_MS = 3_000;

/**
 * A web server that answers with its host's name. /slow is slow, so that a request is in flight when a member leaves.
 */
const SERVER = `require("http").createServer((q, r) => {
  r.statusCode = q.url === "/health" && require("fs").existsSync("/run/sick") ? 503 : 200;
  setTimeout(() => r.end(require("os").hostname()), q.url === "/slow" ? 4000 : 0);
}).listen(8080)`;
const APP_PROFILE = profile(
  {
    files: {
      "/srv/app.cjs": { content: SERVER },
      "/etc/systemd/system/app.service": {
        content: "[Service]\nExecStart=/usr/lib/oakum-agent/node /srv/app.cjs\n[Install]\nWantedBy=multi-user.target\n",
      },
    },
    services: { app: {} },
    firewall: {},
  },
  "app",
);

const clusterClass = (constraints = {}) =>
  resource("ClusterClass", "web", {
    provisioner: "plain",
    workers: {
      deployments: [
        { name: "edge", machine: { provider: "lab" }, profiles: ["closed"] },
        { name: "app", machine: { provider: "lab", constraints }, profiles: ["app"], drainTimeout: "0s" },
      ],
    },
  });

const cluster = (ingresses, edges = 2) =>
  resource("Cluster", "shop", {
    class: "web",
    classRevision: "latest",
    workers: {
      deployments: [
        { name: "edge", class: "edge", replicas: edges },
        { name: "app", class: "app", replicas: 2 },
      ],
    },
    ingresses,
  });

describe("an ingress on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let ingress;
  const hostsOfGroup = (name) => realHosts(lab, "-l", `oakum/group=${name}`);
  const ingressStatus = async () => (await lab.get("clusterinfrastructure", "shop")).status.ingresses[0];
  const waitForReason = (reason) =>
    eventually(async () => assert.equal((await ingressStatus()).conditions[0].reason, reason), 90_000);

  /** Resolves to the balancers that have the ingress's address on an interface. */
  async function holders() {
    const edges = await hostsOfGroup("edge");
    const addresses = await Promise.all(edges.map((host) => host.run(["ip", "-brief", "address"])));
    return edges.filter((_, index) => addresses[index].includes(`${ingress.address}/`));
  }

  /** Sends a request to the ingress, and resolves to the name of the member that answers. */
  async function request(path = "/", timeoutMs = 20_000) {
    const options = { host: ingress.address, path, agent: false, signal: AbortSignal.timeout(timeoutMs) };
    const response = await new Promise((resolve, reject) => get(options, resolve).on("error", reject));
    return (await response.toArray()).join("");
  }

  async function answeringMembers() {
    const names = await Promise.all(Array.from({ length: 12 }, () => request()));
    return [...new Set(names)].sort();
  }

  before(async () => {
    await lab.up();
    const provider = resource("Provider", "lab", { type: "local" });
    await lab.converge(
      documents(provider, APP_PROFILE, profile({ firewall: {} }, "closed"), clusterClass(), cluster([])),
      "10m",
    );
    const address = addressBeside((await hostsOfGroup("edge"))[0], 250);
    ingress = {
      name: "http",
      address,
      port: 80,
      targetPort: 8080,
      groups: ["app"],
      balancers: ["edge"],
      healthCheckPath: "/health",
    };
  });
  after(() => lab.stop());

  test("the plan names what it needs, and then one host holds the address and both members answer", async () => {
    const planned = new Set((await lab.plan(cluster([ingress]))).map(({ action, target }) => `${action} ${target}`));
    for (const step of [
      "install keepalived",
      "allow ingress.http",
      "allow ingress.vrrp",
      "allow ingress.http.member",
    ]) {
      assert.ok(planned.has(step), `${step} in ${[...planned]}`);
    }
    await lab.converge(cluster([ingress]), "10m");
    const members = await hostsOfGroup("app");
    await eventually(async () =>
      assert.deepEqual(
        await answeringMembers(),
        members.map(({ name }) => name),
      ),
    );

    const [holder, ...others] = await holders();
    assert.deepEqual(others, []);
    assert.match(
      await lab.stdout(["status", "shop"]),
      new RegExp(`Ingress http at ${ingress.address} on ${holder.name}, 2 members\n`),
    );
    assert.equal(await probe(members[0], 8080), "dropped");
  });

  test("a member that fails its check gets no connections until it passes again", async () => {
    const [sick, healthy] = await hostsOfGroup("app");
    await sick.run(["touch", "/run/sick"]);
    await waitForReason("MembersFailing");
    await eventually(async () => assert.deepEqual(await answeringMembers(), [healthy.name]));
    await sick.run(["rm", "/run/sick"]);
    await waitForReason("Serving");
  });

  test("a client sees no failed request while every member is replaced", async (t) => {
    const oldMembers = await answeringMembers();
    const answers = [];
    const failures = [];
    let done = false;

    async function client(path) {
      while (!done) {
        try {
          answers.push(await request(path));
        } catch (error) {
          failures.push(`${path}: ${error.message}`);
        }
        await sleep(20);
      }
    }

    const clients = ["/", "/", "/slow", "/slow", "/slow"].map(client);
    await lab.converge(clusterClass({ memory: "1GiB" })).finally(() => (done = true));
    await Promise.all(clients);
    t.diagnostic(`${answers.length} requests, ${failures.length} failed`);
    assert.deepEqual(failures, []);
    assert.equal(new Set([...oldMembers, ...answers]).size, 4);
    assert.ok((await hostsOfGroup("app")).every(({ name }) => !oldMembers.includes(name)));
  });

  test("a new balancer never takes the address as well", async () => {
    await lab.converge(cluster([ingress], 3), "10m");
    // keepalived's own timer must run out, as the new balancer would take the address only then.
    await sleep(VRRP_TAKEOVER_MS);
    assert.equal((await holders()).length, 1);
    const journals = await Promise.all(
      (await hostsOfGroup("edge")).map((host) => host.run(["journalctl", "--unit=oakum-ingress-address"])),
    );
    assert.equal(journals.filter((log) => log.includes("Entering MASTER STATE")).length, 1);
    await lab.converge(cluster([ingress]));
  });

  test("service returns within 5 s of killing the holder, which takes nothing back after its boot", async (t) => {
    const [holder] = await holders();
    const init = await holder.init();
    const killedAtMs = performance.now();
    process.kill(init, "SIGKILL");
    // The host's processes need a moment to die, and must not answer the first request.
    await sleep(100);
    await eventually(() => request("/", 200), 30_000);
    const tookMs = Math.round(performance.now() - killedAtMs);
    t.diagnostic(`service was back after ${tookMs} ms`);
    assert.ok(tookMs < 5_000, `${tookMs} ms`);

    const successor = (await hostsOfGroup("edge")).find(({ name }) => name !== holder.name);
    await holder.booted(init);
    await eventually(() => holder.run(["systemctl", "is-active", "oakum-ingress-address"]));
    // keepalived's own timer must run out, as the rebooted host would take the address back only then.
    await sleep(VRRP_TAKEOVER_MS);
    await waitForReason("Serving");
    assert.deepEqual(
      (await holders()).map(({ name }) => name),
      [successor.name],
    );
  });

  test("two holders raise an alarm, and one is left once VRRP passes again", async () => {
    const edges = await hostsOfGroup("edge");
    for (const host of edges) {
      await host.sh(
        "nft 'add table inet fault; add chain inet fault in { type filter hook input priority -10; }; add rule inet fault in ip protocol 112 drop'",
      );
    }
    await waitForReason("SeveralHolders");
    assert.match(await lab.stdout(["why", "cluster", "shop"]), /all hold .*let VRRP/);
    assert.match(await lab.stdout(["events", "cluster", "shop"]), /SeveralHolders/);

    for (const host of edges) await host.run(["nft", "delete", "table", "inet", "fault"]);
    await waitForReason("Serving");
    assert.equal((await holders()).length, 1);
    await eventually(() => request("/", 500), 10_000);
  });

  test("an ingress that is no longer declared leaves no address, unit or open port", async () => {
    await lab.converge(cluster([]));
    await eventually(async () => assert.deepEqual(await holders(), []));
    for (const host of await hostsOfGroup("edge")) {
      await eventually(async () =>
        assert.equal(await host.sh("ls /etc/systemd/system /etc/oakum-agent | grep ingress || true"), ""),
      );
      await eventually(async () => assert.equal(await probe(host, 80), "dropped"));
    }
  });
});
