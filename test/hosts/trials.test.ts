// A change proves itself on one of three real hosts behind an ingress.

import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { addressBeside } from "./agent.js";

const CONFIG = "/etc/nginx/conf.d/a.conf";
const HEALTH_PAGE = "/srv/site/health";
const nginxConfig = (answer) =>
  `server { listen 8080; location = /health { root /srv/site; } location / { return ${answer}; } }\n`;
const unitFile = (service, head = "") => `${head}[Service]\n${service}\n[Install]\nWantedBy=multi-user.target\n`;
const HEALTH_PROBE = { health: { http: { port: 8080, path: "/health" } } };

function siteProfile({ answer = "200 one", restart = "nginx", files = {}, services = {}, ...more } = {}) {
  return {
    packages: { "nginx-light": {} },
    files: { [CONFIG]: { content: nginxConfig(answer), restart }, [HEALTH_PAGE]: { content: "ok" }, ...files },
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
  const onEveryHost = (value) => [value, value, value];
  const events = async () => await lab.events("host");
  const describeEvent = ({ subject, reason, message }) => `${subject.name} ${reason}: ${message}`;

  /**
   * Applies a change that must fail its trial while `meanwhile` runs, and resolves to the only host that it reached.
   */
  async function applyFailingChange(manifest, cause, meanwhile = async () => {}) {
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
    const { spec } = await lab.get("cluster", "shop");
    const address = addressBeside(hosts[0], 250);
    const ingresses = [
      { name: "http", address, port: 8081, targetPort: 8080, groups: ["front"], healthCheckPath: "/" },
    ];
    await lab.converge(documents(profile(siteProfile()), resource("Cluster", "shop", { ...spec, ingresses })), "10m");
  });
  after(() => lab.stop());

  test("a config that answers 500 stops at the first host, which rolls back and stays so when its agent restarts", async () => {
    const trialHost = await applyFailingChange(
      profile(siteProfile({ answer: "500 bad" })),
      /ingress http: GET \/ on port 8080 answers 500/,
    );
    assert.deepEqual(await answers(), onEveryHost("200 one"));
    assert.match(
      await lab.stdout(["status", "shop"]),
      new RegExp(`2 waiting. Stopped: stopped at ${trialHost.name}.*answers 500`),
    );
    assert.match(await lab.stdout(["why", "hostprofile", "web"]), /answers 500; the host has gone back/);
    assert.match(
      (await events()).map(describeEvent).join("\n"),
      new RegExp(`${trialHost.name} WentBack: .*answers 500`),
    );

    const nginxState = () => trialHost.sh(`systemctl show --property=InvocationID nginx; cat ${CONFIG}`);
    const earlier = await nginxState();
    // The restarted agent repairs a file twice. The second repair shows that its first pass has ended.
    await trialHost.sh(`systemctl stop oakum-agent; rm ${HEALTH_PAGE}; systemctl start oakum-agent`);
    await eventually(() => trialHost.sh(`test -e ${HEALTH_PAGE}`));
    await trialHost.sh(`rm ${HEALTH_PAGE}`);
    await eventually(() => trialHost.sh(`test -e ${HEALTH_PAGE}`));
    await lab.waitForState(trialHost, /^Failing: ingress http: .* the host has gone back/);
    assert.equal(await nginxState(), earlier);

    // The host keeps enforcing the state that it has rolled back to.
    await trialHost.sh(`rm ${CONFIG}`);
    await eventually(async () => assert.equal(await trialHost.sh(`cat ${CONFIG}`), nginxConfig("200 one").trim()));
  });

  test("a misspelt unit in restart writes nothing and is named, and the corrected profile goes through", async () => {
    const typo = profile(siteProfile({ answer: "200 two", restart: "ngnix" }));
    const { code, stderr } = await lab.run(["apply", "-f", "-", "--wait", "--timeout", "60s"], typo);
    assert.equal(code, 1, stderr);
    assert.match(stderr, /restart names ngnix, and this host has no such unit; did you mean nginx\?/);
    assert.deepEqual(await onAll(`cat ${CONFIG}`), onEveryHost(nginxConfig("200 one").trim()));
    await lab.convergeProfile(siteProfile({ answer: "200 two", probes: HEALTH_PROBE }));
    assert.deepEqual(await answers(), onEveryHost("200 two"));
  });

  const workingProfile = (more = {}) => siteProfile({ answer: "200 two", probes: HEALTH_PROBE, ...more });

  test("files that restart nothing are put back as they were, though the agent is killed in the trial", async () => {
    await onAll("printf '\\377old' > /srv/key; chown www-data /srv/key; chmod 640 /srv/key; ln -s key /srv/link");
    const describeFiles =
      "cd /srv; stat -c '%N %U %a' key link site/*; sha256sum key; cat /proc/sys/net/ipv4/tcp_fin_timeout";
    const earlier = await onAll(describeFiles);

    const files = {
      [HEALTH_PAGE]: { state: "absent" },
      "/srv/key": { secret: { name: "site", key: "key" } },
      "/srv/link": { content: "" },
      "/srv/site/new": { content: "" },
    };
    const bad = workingProfile({
      files,
      sysctls: { "net.ipv4.tcp_fin_timeout": "17" },
      firewall: {},
      startupTimeout: "6s",
    });
    const secret = resource("Secret", "site", { data: { key: "planted" } });

    async function killAgentInTrial() {
      const host = await lab.waitForStateOnOneHost(/on trial: probe health/);
      // The copies of the old files may hold secrets, so only root may read them.
      const modes = await host.sh("cd /var/lib/oakum-agent; stat -c '%U %a' . kept kept/* notes.json | sort -u");
      assert.equal(modes, "root 600\nroot 700");
      await host.sh("systemctl kill --signal=KILL oakum-agent");
    }

    const cause = /probe health: GET \/health on port 8080 answers 404/;
    const trialHost = await applyFailingChange(documents(secret, profile(bad)), cause, killAgentInTrial);
    assert.deepEqual(await onAll(describeFiles), earlier);
    assert.deepEqual(await answers("/health"), onEveryHost("200 ok"));
    assert.equal(await trialHost.sh("nft list tables; ls /var/lib/oakum-agent | grep kept || true"), "");
  });

  test("a new service that keeps crashing is taken away again", async () => {
    const crashing = unitFile("ExecStart=sh -c 'sleep 1; exit 1'\nRestart=always", "[Unit]\nStartLimitIntervalSec=0\n");
    const files = { "/etc/systemd/system/app.service": { content: crashing } };
    await applyFailingChange(
      profile(workingProfile({ files, services: { app: {} }, minReady: "5s" })),
      /service app: it (has stopped working|does not stay up)/,
    );
    assert.deepEqual(
      await onAll("systemctl is-active app || true; find /etc/systemd/system -name app.service"),
      onEveryHost("inactive"),
    );
  });

  test("a wrong probe fails on one host and leaves all available, and unhold tries the change again", async () => {
    const probes = { ...HEALTH_PROBE, flag: { run: ["test", "-e", "/run/flag"] }, port: { tcp: { port: 8080 } } };
    const trialHost = await applyFailingChange(profile(workingProfile({ probes })), /probe flag: test exits with 1/);
    for (const host of hosts) {
      const { conditions } = await lab.statusOf(host);
      assert.equal(conditions.find(({ type }) => type === "Available").reason, "Serving");
    }

    await lab.ok(["host", "hold", trialHost.name, "--reason", "to look"]);
    await onAll("touch /run/flag");
    await lab.ok(["host", "unhold", trialHost.name]);
    await lab.convergeProfile(workingProfile({ probes }));
  });

  test("a probe that was failing already makes its host unavailable, and is not held against a change", async () => {
    const probes = { ...HEALTH_PROBE, flag: { run: ["test", "-e", "/run/flag"] } };
    await hosts[0].sh("rm /run/flag");
    await lab.waitForState(hosts[0], /^Failing: probe flag: test exits with 1$/);
    const { conditions } = await lab.statusOf(hosts[0]);
    assert.equal(conditions.find(({ type }) => type === "Available").reason, "ProbeFails");

    await lab.applyProfile(workingProfile({ probes, files: { [HEALTH_PAGE]: { content: "fine" } } }));
    await eventually(async () => assert.deepEqual(await answers("/health"), onEveryHost("200 fine")), 60_000);
  });

  test("a new machine whose service keeps crashing does not become ready, and a corrected profile repairs it", async () => {
    const app = (command) => ({
      files: {
        "/etc/systemd/system/app.service": {
          content: unitFile(`ExecStart=${command}\nRestart=always`),
          restart: "app",
        },
      },
      services: { app: {} },
      minReady: "4s",
    });

    const deployments = [{ name: "app", machine: { provider: "lab" }, profiles: ["app"] }];
    const clusterClass = resource("ClusterClass", "app", { provisioner: "plain", workers: { deployments } });
    const cluster = resource("Cluster", "app", {
      class: "app",
      workers: { deployments: [{ name: "app", class: "app", replicas: 1 }] },
    });

    try {
      const manifest = documents(profile(app("sh -c 'sleep 2; exit 1'"), "app"), clusterClass, cluster);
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
      [path]: { content: unitFile(command) },
      "/etc/systemd/system/spent.service": { content: unitFile(`RemainAfterExit=yes\n${command}`, guard) },
      "/srv/key": { content: "new" },
      "/srv/fresh": { content: "" },
    };
    const services = { once: {}, spent: {} };

    await lab.convergeProfile(workingProfile({ files, services }));
    await onAll("systemctl restart oakum-agent");
    await lab.convergeProfile(
      workingProfile({
        files: { ...files, [path]: { content: unitFile(`RemainAfterExit=yes\n${command}`, guard) } },
        services,
      }),
    );
    assert.deepEqual(await onAll("cat /var/tmp/once.log"), onEveryHost("ran"));
    assert.deepEqual(await onAll("stat -c '%U %a' /srv/key /srv/fresh"), onEveryHost("www-data 640\nroot 644"));
  });
});
