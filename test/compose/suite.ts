// The tests that run alike on a container engine and on plain processes.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { listAll } from "../../cli/client/resources.js";
import { isReady } from "../../libs/api/conditions.js";
import { kinds } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { documents } from "../support/manifests.js";
import { readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { HOSTS, SERVICES } from "./compose-file.js";
import { testReflection } from "./reflection.js";
import type { Stack } from "./stack.js";

/** The exit code of timeout(1) when the time is up. */
const TIMED_OUT = 124;

const profile = readFileSync(packageFile("services/compose/profile.yaml"), "utf8");
const tracedCluster = edited(simulatedExample, "replicas: 3", "replicas: 1");

/** Replaces a host's sources with one that has only `hello`, because Debian's own lists take many seconds to read. */
const OFFER_ONLY_HELLO = `
umask 022; mkdir -p /srv/apt/root/DEBIAN; cd /srv/apt
printf '%s\\n' 'Package: hello' 'Version: 1' 'Architecture: all' 'Maintainer: oakum' 'Description: for tests' >Packages
cp Packages root/DEBIAN/control
echo 'echo Hello' | install -D /dev/stdin root/usr/bin/hello
dpkg-deb --build root hello.deb
printf '%s\\n' 'Filename: ./hello.deb' "Size: $(wc -c <hello.deb)" "SHA256: $(sha256sum hello.deb | head -c 64)" >>Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list`;

export function testStack(stack: Stack) {
  const { oakum, patienceMs } = stack;
  const patience = `${patienceMs / 1_000}s`;
  const withHosts = unless(stack.hostObstacle);
  const step = sequentialTests();
  const hostStep = (name, body) => (withHosts.skip ? test(name, withHosts, body) : step(name, body));
  const [first, second] = HOSTS;
  // Polling by the command line would start a Node each time.
  const list = (kind, selector) => oakum.withApi((api) => listAll(api, kind, "default", selector));
  const composeHosts = () => list(kinds.host, "stack=compose");
  const machines = () => list(kinds.machine);
  const readyZones = async () =>
    (await machines())
      .filter(isReady)
      .map(({ status }) => status.zone)
      .sort()
      .join("");

  async function outputOn(host, ...argv) {
    const { code, stdout, stderr } = await stack.inHost(host, argv);
    assert.equal(code, 0, `${argv.join(" ")} on ${host}: ${stdout}${stderr}`);
    return stdout;
  }

  const waitForReadyHosts = () =>
    eventually(async () => {
      const hosts = await composeHosts();
      assert.deepEqual(
        hosts.map((host) => `${host.metadata.name} ${isReady(host)}`),
        HOSTS.map((name) => `${name} true`),
        JSON.stringify(hosts.map(readyOf)),
      );
      return hosts;
    }, patienceMs);

  /** Connects from the second host to the first. Nothing listens, so a port that the firewall opens is `refused`. */
  async function probePort(port) {
    const [address] = (await composeHosts())[0].status.facts.addresses;
    const { code, stderr } = await stack.inHost(second, ["timeout", "1", "bash", "-c", `</dev/tcp/${address}/${port}`]);
    if (code === TIMED_OUT) return "dropped";
    return /refused/.test(stderr) ? "refused" : `${code} ${stderr}`;
  }

  hostStep("the hosts enrol by themselves, and of the stack's files they have only their join tokens", async () => {
    await waitForReadyHosts();
    const files = await outputOn(first, "find", "/var/lib/oakum", "-type", "f", "-printf", "%P\\n");
    assert.deepEqual(
      files.trim().split("\n").sort(),
      HOSTS.map((name) => `invitations/${name}`),
    );
  });

  hostStep("a profile's package, file and firewall converge on the hosts, with no systemd", async () => {
    await eventually(async () => assert.equal(await probePort(81), "refused"), patienceMs);
    await Promise.all(HOSTS.map((host) => outputOn(host, "sh", "-ec", OFFER_ONLY_HELLO)));
    const { code, stderr } = await oakum.run(
      ["apply", "-f", "-", "--wait", "--timeout", patience],
      documents(profile, tracedCluster),
      stack.tracing(),
    );
    assert.equal(code, 0, stderr);
    for (const host of HOSTS) {
      assert.equal(await outputOn(host, "sh", "-c", "hello; cat /etc/motd"), "Hello\nManaged by oakum\n");
    }
    await eventually(async () => assert.equal(await probePort(80), "refused"), patienceMs);
    assert.equal(await probePort(81), "dropped");
    assert.match((await composeHosts())[0].status.warnings.join(), /without systemd/);
  });

  hostStep("an apply is one trace, through the three services to the agents' apt-get and nft", async () => {
    const wanted = [
      "oakum-topology store commit",
      "oakum-topology reconcile cluster",
      "oakum-provisioner start instance",
      "oakum-node-agent reconcile host",
      "oakum-agent apt-get",
      "oakum-agent nft",
    ];
    await eventually(async () => {
      const spans = await stack.spans();
      const root = spans.find(({ service, name }) => service === "oakum-cli" && name === "oakum apply");
      const seen = spans
        .filter(({ traceId }) => traceId === root?.traceId)
        .map(({ service, name }) => `${service} ${name}`);
      assert.deepEqual(
        wanted.filter((span) => !seen.includes(span)),
        [],
      );
    }, patienceMs);
    await oakum.ok(["destroy", "-f", "-", "--yes"], tracedCluster);
  });

  hostStep("hosts that are restarted or killed while the hub is down get their firewall back", async () => {
    assert.equal(await stack.stop("node-agent"), 0);
    await Promise.all([stack.restart(first), stack.kill(second).then(() => stack.start(second))]);
    for (const host of HOSTS) {
      await eventually(
        async () => assert.match(await outputOn(host, "nft", "list", "ruleset"), /comment "http"/),
        patienceMs,
      );
    }
    await stack.start("node-agent");
  });

  step("with the provisioner down, topology says so and goes on when it is back", async () => {
    await stack.kill("provisioner");
    await oakum.applyManifest(simulatedExample);
    await oakum.waitForOutput(["status"], /ServiceFailed: cannot reach/, patienceMs);
    await stack.start("provisioner");
    await oakum.converge(simulatedExample);
    assert.equal(await readyZones(), "abc");
  });

  step("`oakum machine` reaches the provisioner through topology", async () => {
    const [machine] = await machines();
    const { name } = machine.metadata;
    assert.equal(await oakum.stdout(["machine", "remove", name, "--yes", "--wait"]), `Machine ${name} removed\n`);
    await eventually(async () => assert.equal(await readyZones(), "abc"), patienceMs);
    assert.ok((await machines()).every(({ metadata }) => metadata.name !== name));
  });

  step("grpcurl lists, describes and calls each service by reflection, but only with a certificate", (t) =>
    testReflection(t, stack),
  );

  step("the services stop cleanly, and the next `up` keeps everything and enrols a deleted host anew", async (t) => {
    const uidsOf = (resources) => resources.map(({ metadata }) => metadata.uid);
    const adminKey = () => readFileSync(join(oakum.dataDir, "admin.key"), "utf8");
    const key = adminKey();
    const machinesBefore = await machines();
    const hosts = await composeHosts();

    // The packages are dropped from the profile, because a new container would fetch them from Debian.
    const withoutPackages = edited(profile, "  packages:\n    hello: {}\n", "");
    if (!stack.hostObstacle) {
      await oakum.applyManifest(withoutPackages);
      await oakum.ok(["delete", "host", second, "--yes", "--wait"]);
    }

    assert.deepEqual(await Promise.all(SERVICES.map((name) => stack.stop(name))), [0, 0, 0]);
    await stack.down();
    await stack.up();

    await oakum.converge(simulatedExample);
    assert.deepEqual(uidsOf(await machines()), uidsOf(machinesBefore));
    assert.ok(adminKey() === key, "the admin has a new key");

    await t.test("the hosts", withHosts, async () => {
      const uidsNow = uidsOf(await waitForReadyHosts());
      assert.deepEqual(
        uidsOf(hosts).map((uid) => uidsNow.includes(uid)),
        HOSTS.map((name) => name !== second),
      );
      assert.equal(await outputOn(first, "ls", "/var/lib/oakum/invitations"), `${second}\n`);
      // The status may be from before the stop, so only a new change shows that the agents are attached.
      await oakum.converge(edited(withoutPackages, "Managed", "Still managed"), patience);
      for (const host of HOSTS) assert.equal(await outputOn(host, "cat", "/etc/motd"), "Still managed by oakum\n");
    });
  });
}
