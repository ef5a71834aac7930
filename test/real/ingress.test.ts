// keepalived and nginx on real hosts. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { get } from "node:http";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";
import { probe, realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

/** Answers with its host's name, some requests slowly, so that one is in flight whenever a member goes. */
const SERVER = `require("http").createServer((q, r) => {
  r.statusCode = q.url === "/health" && require("fs").existsSync("/run/sick") ? 503 : 200;
  setTimeout(() => r.end(require("os").hostname()), q.url === "/slow" ? 4000 : 0);
}).listen(8080)`;
const app = profile(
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
const pattern = (constraints = {}) =>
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
  const group = (name) => realHosts(lab, "-l", `oakum/group=${name}`);
  const standing = async () => (await lab.json(["get", "clusterinfrastructure", "shop"])).status.ingresses[0];
  const is = (reason) => eventually(async () => assert.equal((await standing()).conditions[0].reason, reason), 90_000);
  const holders = async () => {
    const edges = await group("edge");
    const addresses = await Promise.all(edges.map((host) => host.run(["ip", "-brief", "address"])));
    return edges.filter((_, at) => addresses[at].includes(`${ingress.address}/`));
  };
  const ask = (path = "/", timeoutMs = 20_000) =>
    new Promise((resolve, reject) => {
      const options = { host: ingress.address, path, agent: false, signal: AbortSignal.timeout(timeoutMs) };
      get(options, (response) => response.toArray().then((parts) => resolve(parts.join("")), reject)).on(
        "error",
        reject,
      );
    });
  const answerers = async () => [...new Set(await Promise.all(Array.from({ length: 12 }, () => ask())))].sort();

  before(async () => {
    await lab.up();
    const provider = resource("Provider", "lab", { type: "local" });
    await lab.converge(documents(provider, app, profile({ firewall: {} }, "closed"), pattern(), cluster([])), "10m");
    const address = (await group("edge"))[0].address.replace(/\d+$/, "250");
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
    for (const step of ["install keepalived", "allow ingress.http", "allow ingress.vrrp", "allow ingress.http.member"])
      assert.ok(planned.has(step), `${step} in ${[...planned]}`);
    await lab.converge(cluster([ingress]), "10m");
    const members = await group("app");
    await eventually(async () =>
      assert.deepEqual(
        await answerers(),
        members.map(({ name }) => name),
      ),
    );
    const [holder, ...others] = await holders();
    assert.deepEqual(others, []);
    assert.match(
      (await lab.ok(["status", "shop"])).stdout,
      new RegExp(`Ingress http at ${ingress.address} on ${holder.name}, 2 members\n`),
    );
    assert.equal(await probe(members[0], 8080), "dropped");
  });

  test("a member that fails its check gets no connections until it passes again", async () => {
    const [sick, well] = await group("app");
    await sick.run(["touch", "/run/sick"]);
    await is("MembersFailing");
    await eventually(async () => assert.deepEqual(await answerers(), [well.name]));
    await sick.run(["rm", "/run/sick"]);
    await is("Serving");
  });

  test("a client sees no failed request while every member is replaced", async (t) => {
    const old = await answerers();
    const answers = [];
    const failures = [];
    let done = false;
    const client = async (path) => {
      for (; !done; await sleep(20))
        await ask(path).then(
          (name) => answers.push(name),
          (error) => failures.push(`${path}: ${error.message}`),
        );
    };
    const clients = ["/", "/", "/slow", "/slow", "/slow"].map(client);
    await lab.converge(pattern({ memory: "1GiB" })).finally(() => (done = true));
    await Promise.all(clients);
    t.diagnostic(`${answers.length} requests, ${failures.length} failed`);
    assert.deepEqual(failures, []);
    assert.equal(new Set([...old, ...answers]).size, 4);
    assert.ok((await group("app")).every(({ name }) => !old.includes(name)));
  });

  test("a new balancer never takes the address as well", async () => {
    await lab.converge(cluster([ingress], 3), "10m");
    await sleep(3_000);
    assert.equal((await holders()).length, 1);
    const added = await Promise.all(
      (await group("edge")).map((host) => host.run(["journalctl", "--unit=oakum-ingress-address"])),
    );
    assert.equal(added.filter((log) => log.includes("Entering MASTER STATE")).length, 1);
    await lab.converge(cluster([ingress]));
  });

  test("service returns within 5 s of killing the holder, which takes nothing back after its boot", async (t) => {
    const [holder] = await holders();
    const init = await holder.init();
    const killedAtMs = performance.now();
    process.kill(init, "SIGKILL");
    await sleep(100);
    await eventually(() => ask("/", 200), 30_000);
    const tookMs = Math.round(performance.now() - killedAtMs);
    t.diagnostic(`service was back after ${tookMs} ms`);
    assert.ok(tookMs < 5_000, `${tookMs} ms`);
    const heir = (await group("edge")).find(({ name }) => name !== holder.name);
    await holder.booted(init);
    await eventually(() => holder.run(["systemctl", "is-active", "oakum-ingress-address"]));
    await sleep(3_000);
    await is("Serving");
    assert.deepEqual(
      (await holders()).map(({ name }) => name),
      [heir.name],
    );
  });

  test("two holders raise an alarm, and one is left once VRRP passes again", async () => {
    const edges = await group("edge");
    for (const host of edges)
      await host.sh(
        "nft 'add table inet fault; add chain inet fault in { type filter hook input priority -10; }; add rule inet fault in ip protocol 112 drop'",
      );
    await is("SeveralHolders");
    assert.match((await lab.ok(["why", "cluster", "shop"])).stdout, /all hold .*let VRRP/);
    assert.match((await lab.ok(["events", "cluster", "shop"])).stdout, /SeveralHolders/);
    for (const host of edges) await host.run(["nft", "delete", "table", "inet", "fault"]);
    await is("Serving");
    assert.equal((await holders()).length, 1);
    await eventually(() => ask("/", 500), 10_000);
  });

  test("an ingress that is no longer declared leaves no address, unit or open port", async () => {
    await lab.converge(cluster([]));
    await eventually(async () => assert.deepEqual(await holders(), []));
    for (const host of await group("edge")) {
      await eventually(async () =>
        assert.equal(await host.sh("ls /etc/systemd/system /etc/oakum-agent | grep ingress || true"), ""),
      );
      await eventually(async () => assert.equal(await probe(host, 80), "dropped"));
    }
  });
});
