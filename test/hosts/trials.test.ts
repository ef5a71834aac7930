// A change proves itself on one of three real hosts behind an ingress. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const CONFIG = "/etc/nginx/conf.d/a.conf";
const PAGE = "/srv/site/health";
const answering = (answer) =>
  `server { listen 8080; location = /health { root /srv/site; } location / { return ${answer}; } }\n`;
const unit = (service, head = "") => `${head}[Service]\n${service}\n[Install]\nWantedBy=multi-user.target\n`;
const HEALTH = { health: { http: { port: 8080, path: "/health" } } };

function site({ answer = "200 one", restart = "nginx", files = {}, services = {}, ...more } = {}) {
  return {
    packages: { "nginx-light": {} },
    files: { [CONFIG]: { content: answering(answer), restart }, [PAGE]: { content: "ok" }, ...files },
    services: { nginx: {}, ...services },
    startupTimeout: "3s",
    ...more,
  };
}

describe("changes on trial on three real hosts", await withRealHosts(), () => {
  const lab = new Lab();
  const test = sequentialTests(
    async () => (await lab.run(["status", "shop"])).stdout + (await lab.run(["events"])).stdout,
  );
  let hosts;

  async function answerOf({ address }, path = "/") {
    const options = { headers: { connection: "close" }, signal: AbortSignal.timeout(3_000) };
    const response = await fetch(`http://${address}:8080${path}`, options);
    return `${response.status} ${await response.text()}`;
  }
  const answers = (path) => Promise.all(hosts.map((host) => answerOf(host, path)));
  const onAll = (script) => Promise.all(hosts.map((host) => host.sh(script)));
  const thrice = (value) => [value, value, value];
  const events = async () => (await lab.json(["events", "host"])).items;
  const describeEvent = ({ subject, reason, message }) => `${subject.name} ${reason}: ${message}`;

  /** Applies a change that must fail, and resolves to the one host that it reached. */
  async function fails(manifest, cause, meanwhile = async () => {}) {
    const startedAt = new Date().toISOString();
    const applying = lab.run(["apply", "-f", "-", "--wait", "--timeout", "90s"], manifest);
    const [{ code, stderr }] = await Promise.all([applying, meanwhile()]);
    assert.equal(code, 1, stderr);
    assert.match(stderr, cause);
    const name = /the change failed on Host (\S+):/.exec(stderr)?.[1];
    const changed = (await events()).filter(({ reason, time }) => reason === "Changed" && time >= startedAt);
    assert.deepEqual(
      [...new Set(changed.map(({ subject }) => subject.name))],
      [name],
      changed.map(describeEvent).join("\n"),
    );
    return hosts.find((host) => host.name === name);
  }

  before(async () => {
    hosts = await lab.start(3);
    const { spec } = await lab.json(["get", "cluster", "shop"]);
    const address = hosts[0].address.replace(/\d+$/, "250");
    const ingresses = [
      { name: "http", address, port: 8081, targetPort: 8080, groups: ["front"], healthCheckPath: "/" },
    ];
    await lab.converge(documents(profile(site()), resource("Cluster", "shop", { ...spec, ingresses })), "10m");
  });
  after(() => lab.stop());

  test("a config that answers 500 stops at the first host, which goes back and stays so over a restart of its agent", async () => {
    const first = await fails(profile(site({ answer: "500 bad" })), /ingress http: GET \/ on port 8080 answers 500/);
    assert.deepEqual(await answers(), thrice("200 one"));
    assert.match(
      (await lab.ok(["status", "shop"])).stdout,
      new RegExp(`2 waiting. Stopped: stopped at ${first.name}.*answers 500`),
    );
    assert.match((await lab.ok(["why", "hostprofile", "web"])).stdout, /answers 500; the host has gone back/);
    assert.match((await events()).map(describeEvent).join("\n"), new RegExp(`${first.name} WentBack: .*answers 500`));

    const run = () => first.sh(`systemctl show --property=InvocationID nginx; cat ${CONFIG}`);
    const earlier = await run();
    await first.sh("systemctl restart oakum-agent");
    await sleep(3_000);
    await lab.waitForState(first, /^Failing: ingress http: .* the host has gone back/);
    assert.equal(await run(), earlier);
    // It keeps the state that it has gone back to.
    await first.sh(`rm ${CONFIG}`);
    await eventually(async () => assert.equal(await first.sh(`cat ${CONFIG}`), answering("200 one").trim()));
  });

  test("a misspelt unit in restart writes nothing and is named, and the corrected profile goes through", async () => {
    const typo = profile(site({ answer: "200 two", restart: "ngnix" }));
    const { code, stderr } = await lab.run(["apply", "-f", "-", "--wait", "--timeout", "60s"], typo);
    assert.equal(code, 1, stderr);
    assert.match(stderr, /restart names ngnix, and this host has no such unit; did you mean nginx\?/);
    assert.deepEqual(await onAll(`cat ${CONFIG}`), thrice(answering("200 one").trim()));
    await lab.convergeProfile(site({ answer: "200 two", probes: HEALTH }));
    assert.deepEqual(await answers(), thrice("200 two"));
  });

  const good = (more = {}) => site({ answer: "200 two", probes: HEALTH, ...more });

  test("files that restart nothing are put back as they were, though the agent is killed in the trial", async () => {
    await onAll("printf '\\377old' > /srv/key; chown www-data /srv/key; chmod 640 /srv/key; ln -s key /srv/link");
    const describeFiles =
      "cd /srv; stat -c '%N %U %a' key link site/*; sha256sum key; cat /proc/sys/net/ipv4/tcp_fin_timeout";
    const earlier = await onAll(describeFiles);
    const files = {
      [PAGE]: { state: "absent" },
      "/srv/key": { secret: { name: "site", key: "key" } },
      "/srv/link": { content: "" },
      "/srv/site/new": { content: "" },
    };
    const bad = good({ files, sysctls: { "net.ipv4.tcp_fin_timeout": "17" }, firewall: {}, startupTimeout: "6s" });
    const secret = resource("Secret", "site", { data: { key: "planted" } });
    const first = await fails(
      documents(secret, profile(bad)),
      /probe health: GET \/health on port 8080 answers 404/,
      async () => {
        const host = await lab.waitForStateOnOneHost(/on trial: probe health/);
        assert.equal(
          await host.sh("cd /var/lib/oakum-agent; stat -c '%U %a' . kept kept/* notes.json | sort -u"),
          "root 600\nroot 700",
        );
        await host.sh("systemctl kill --signal=KILL oakum-agent");
      },
    );
    assert.deepEqual(await onAll(describeFiles), earlier);
    assert.deepEqual(await answers("/health"), thrice("200 ok"));
    assert.equal(await first.sh("nft list tables; ls /var/lib/oakum-agent | grep kept || true"), "");
  });

  test("a new service that keeps crashing is taken away again", async () => {
    const crashing = unit("ExecStart=sh -c 'sleep 1; exit 1'\nRestart=always", "[Unit]\nStartLimitIntervalSec=0\n");
    const files = { "/etc/systemd/system/app.service": { content: crashing } };
    await fails(
      profile(good({ files, services: { app: {} }, minReady: "5s" })),
      /service app: it (has stopped working|does not stay up)/,
    );
    assert.deepEqual(
      await onAll("systemctl is-active app || true; find /etc/systemd/system -name app.service"),
      thrice("inactive"),
    );
  });

  test("a wrong probe fails on one host and leaves all available, and unhold tries the change again", async () => {
    const probes = { ...HEALTH, flag: { run: ["test", "-e", "/run/flag"] }, port: { tcp: { port: 8080 } } };
    const first = await fails(profile(good({ probes })), /probe flag: test exits with 1/);
    for (const host of hosts) {
      const { conditions } = await lab.statusOf(host);
      assert.equal(conditions.find(({ type }) => type === "Available").reason, "Serving");
    }
    await lab.ok(["host", "hold", first.name, "--reason", "to look"]);
    await onAll("touch /run/flag");
    await lab.ok(["host", "unhold", first.name]);
    await lab.convergeProfile(good({ probes }));
  });

  test("a probe that was failing already makes its host unavailable, and is not held against a change", async () => {
    const probes = { ...HEALTH, flag: { run: ["test", "-e", "/run/flag"] } };
    await hosts[0].sh("rm /run/flag");
    await lab.waitForState(hosts[0], /^Failing: probe flag: test exits with 1$/);
    const { conditions } = await lab.statusOf(hosts[0]);
    assert.equal(conditions.find(({ type }) => type === "Available").reason, "ProbeFails");
    await lab.applyProfile(good({ probes, files: { [PAGE]: { content: "fine" } } }));
    await eventually(async () => assert.deepEqual(await answers("/health"), thrice("200 fine")), 60_000);
  });

  test("a new machine whose service keeps crashing does not become ready, and a corrected profile mends it", async () => {
    const app = (command) => ({
      files: {
        "/etc/systemd/system/app.service": { content: unit(`ExecStart=${command}\nRestart=always`), restart: "app" },
      },
      services: { app: {} },
      minReady: "4s",
    });
    const deployments = [{ name: "app", machine: { provider: "lab" }, profiles: ["app"] }];
    const pattern = resource("ClusterClass", "app", { provisioner: "plain", workers: { deployments } });
    const cluster = resource("Cluster", "app", {
      class: "app",
      workers: { deployments: [{ name: "app", class: "app", replicas: 1 }] },
    });
    try {
      const manifest = documents(profile(app("sh -c 'sleep 2; exit 1'"), "app"), pattern, cluster);
      const { code, stderr } = await lab.run(["apply", "-f", "-", "--wait", "--timeout", "3m"], manifest);
      assert.equal(code, 1, stderr);
      assert.match(stderr, /service app: .*\nThat host keeps trying/);
      const [machine] = await lab.list("machines", "-l", "oakum/cluster=app");
      assert.equal(machine.status.firstReadyAt, undefined);
      await lab.converge(documents(profile(app("sleep 1000"), "app"), cluster));
    } finally {
      await lab.deleteCluster("app");
    }
  });

  test("a one-time unit runs once, and is ready when its condition skips it; a replaced file keeps its mode", async () => {
    const path = "/etc/systemd/system/once.service";
    const command = "Type=oneshot\nExecStart=sh -c 'echo ran >> /var/tmp/once.log'";
    const guard = "[Unit]\nConditionPathExists=!/var/tmp/once.log\n";
    const files = {
      [path]: { content: unit(command) },
      "/etc/systemd/system/spent.service": { content: unit(`RemainAfterExit=yes\n${command}`, guard) },
      "/srv/key": { content: "new" },
      "/srv/fresh": { content: "" },
    };
    const services = { once: {}, spent: {} };
    await lab.convergeProfile(good({ files, services }));
    await onAll("systemctl restart oakum-agent");
    await lab.convergeProfile(
      good({ files: { ...files, [path]: { content: unit(`RemainAfterExit=yes\n${command}`, guard) } }, services }),
    );
    assert.deepEqual(await onAll("cat /var/tmp/once.log"), thrice("ran"));
    assert.deepEqual(await onAll("stat -c '%U %a' /srv/key /srv/fresh"), thrice("www-data 640\nroot 644"));
  });
});
