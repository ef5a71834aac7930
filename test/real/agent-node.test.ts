// Hosts get their Node from the hub. conda-forge's Node serves as a second real build, and hosts are given its
// libraries.

import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { OWN_ARCHITECTURE } from "../../libs/agent-package/portable-node.js";
import { release } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { enrolmentCommand } from "../hosts/agent.js";
import { fromDebian } from "../kubernetes/binaries.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { hostScratch, withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { resource } from "../support/manifests.js";
import { condaNode } from "../support/node-builds.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { debianTool } from "../support/tools.js";

const HUB_NODE_VERSION = process.versions.node;
const OTHER_MAJOR = HUB_NODE_VERSION.startsWith("24.") ? 22 : 24;

describe("the Node of agents", await withRealHosts(), () => {
  const lab = new Lab();
  const test = sequentialTests(async () => (await lab.run(["status"])).stdout);
  const buildPath = (name) => join(lab.dataDir, "agent-builds", name);
  const setAgentVersion = (agentVersion) => lab.applyManifest(resource("Project", "default", { agentVersion }));
  let hosts;
  let otherNode;
  let otherVersion;

  /** Asserts the versions that the agent reports, and that systemd really runs it on that Node. */
  async function assertRuns(host, agentVersion, nodeVersion) {
    const { facts } = await lab.statusOf(host);
    assert.deepEqual(facts.agentVersion, agentVersion);
    assert.deepEqual(facts.nodeVersion, nodeVersion);
    const program = "$(readlink /proc/$(systemctl show --value -p MainPID oakum-agent)/exe)";
    assert.equal(await host.sh(`${program} --version`), `v${nodeVersion}`);
  }

  const waitUntilAllRun = (agentVersion, nodeVersion) =>
    eventually(async () => {
      for (const host of hosts) await assertRuns(host, agentVersion, nodeVersion);
      assert.ok(!(await lab.names("disruptionbudgets")).includes("agent.upgrades"));
    }, 240_000);

  const waitForStatus = (pattern) => lab.waitForOutput(["status"], pattern, 120_000);

  /** Gives the hub a copy of the current agent under another version, to run on the program `node`. */
  function addRelease(version, nodeVersion, node) {
    const own = readFileSync(buildPath(`${release()}.cjs`), "utf8");
    writeFileSync(buildPath(`${version}-node-${nodeVersion}-${OWN_ARCHITECTURE}`), node);
    writeFileSync(buildPath(`${version}.cjs`), edited(own, `"${release()}"`, `"${version}"`));
  }

  const enrolCommand = (name) => enrolmentCommand(lab, hosts[0], "--name", name);

  /** Asserts that an LXD provider reports the missing package. A stub can stand in for LXD, which is only pinged. */
  async function assertGuestsAreRefused() {
    const address = join(scratch(), "lxd.socket");
    const metadata = { auth: "trusted", environment: { server_clustered: false } };
    const lxd = createServer((_, response) => response.end(JSON.stringify({ type: "sync", metadata })));
    await once(lxd.listen(address).unref(), "listening");
    const hub = lab.server.address;
    const spec = { type: "lxd", lxd: { address }, images: [{ source: "debian" }], hub, publicHub: hub };
    await lab.applyManifest(resource("Provider", "guests", spec));
    await lab.waitForOutput(["why", "provider", "guests"], /NoAgentPackage.*is not self-contained/s);
    await lab.ok(["delete", "provider", "guests", "--yes"]);
  }

  /** Restarts oakum on another Node. `lab.up` starts whichever program `process.execPath` names. */
  async function restartHubOn(node) {
    const own = process.execPath;
    await lab.server.stop();
    process.execPath = node;
    await lab.up().finally(() => (process.execPath = own));
  }

  before(async () => {
    const prefix = await condaNode(OTHER_MAJOR);
    otherNode = join(prefix, "bin/node");
    otherVersion = (await run([otherNode, "--print", "process.versions.node"])).trim();
    const layer = join(hostScratch(), "layer");
    mkdirSync(join(layer, "opt/other"), { recursive: true });
    await run(["cp", "--archive", join(prefix, "bin"), join(prefix, "lib"), join(layer, "opt/other")]);
    hosts = await lab.start(2, { OAKUM_LOCAL_LAYER: layer });
  });
  after(() => lab.stop());

  test("no package is made of conda-forge's Node or Debian's, which need their own libraries", async () => {
    const file = join(scratch(), "agent.deb");
    const debianNode = join(await fromDebian("trixie", ["nodejs"]), "usr/bin/node");
    for (const node of [otherNode, debianNode]) {
      const { code, stderr } = await lab.run(["agent-package", file, "--node", node]);
      assert.match(stderr, /is not self-contained: it needs .*libnode\.so.*; use a build for Linux from nodejs.org/);
      assert.notEqual(code, 0);
      assert.equal(existsSync(file), false);
    }
  });

  test("hosts on another Node move to the hub's, one after the other, and stay on it after a reboot", async () => {
    for (const host of hosts) {
      await host.sh(`ln -sf /opt/other/bin/node ${AGENT_PATHS.node}; systemctl restart oakum-agent`);
      await eventually(() => assertRuns(host, release(), otherVersion));
    }
    await setAgentVersion(release());
    await waitUntilAllRun(release(), HUB_NODE_VERSION);
    const upgradePermits = (await lab.events("host")).filter(({ message }) => /upgrade its agent/.test(message));
    const permitted = `it may upgrade its agent to ${release()} on Node ${HUB_NODE_VERSION}`;
    assert.deepEqual(
      upgradePermits.map(({ message }) => message),
      [permitted, permitted],
    );
    await hosts[0].reboot();
    await eventually(() => assertRuns(hosts[0], release(), HUB_NODE_VERSION));
  });

  test("a Node that lacks a library stops at the first host, and goes on once that is installed", async () => {
    addRelease("9.0.0", otherVersion, readFileSync(otherNode));
    await setAgentVersion("9.0.0");
    await waitForStatus(
      /1 waiting. Stopped: .* that Node does not run here \(error while loading shared libraries: lib/,
    );
    for (const host of hosts) await assertRuns(host, release(), HUB_NODE_VERSION);
    // That build looks for its libraries in ../lib.
    for (const host of hosts) await host.sh("ln -s /opt/other/lib /usr/libexec/oakum-agent/lib");
    await waitUntilAllRun("9.0.0", otherVersion);
  });

  test("a Node that crashes when it runs the agent stops at the first host, which falls back", async () => {
    addRelease("9.1.0", "99.0.0", '#!/bin/sh\ncase "$*" in *--print*) echo 99.0.0 ;; *) exit 1 ;; esac\n');
    await setAgentVersion("9.1.0");
    await waitForStatus(
      /1 waiting. Stopped: .* 9.1.0 on Node 99.0.0 did not reach the hub, so 9.0.0 on Node \S+ runs again/,
    );
    for (const host of hosts) await assertRuns(host, "9.0.0", otherVersion);
  });

  test("going back to a release brings back its Node, and no other is kept", async () => {
    await setAgentVersion(release());
    await waitUntilAllRun(release(), HUB_NODE_VERSION);
    for (const host of hosts) assert.match(await host.sh(`ls ${AGENT_PATHS.fetchedNodes}`), /^node-\w+\nstart$/);
  });

  test("a host whose fetched Node is gone starts on the package's", async () => {
    await setAgentVersion("");
    await hosts[0].sh(`rm ${AGENT_PATHS.fetchedNodes}/node-*; systemctl restart oakum-agent`);
    await eventually(() => assertRuns(hosts[0], release(), otherVersion));
  });

  test("a hub whose Node is not self-contained says so at enrolment, and serves a package once it runs on another", async () => {
    const [host] = hosts;
    await host.install("curl");
    await forgetAgent(host);
    await host.sh(`rm ${AGENT_PATHS.node}`);
    const command = await enrolCommand("fresh");
    const enrol = () => host.try(["sh", "-c", command]);

    await restartHubOn(otherNode);
    await eventually(async () => assert.match((await enrol()).stderr, /the hub cannot pack .* is not self-contained/));
    assert.equal(await host.versionOf("oakum-agent"), undefined);
    await eventually(async () => assert.match((await lab.ok(["token", "create"])).stderr, /is not self-contained/));
    await assertGuestsAreRefused();

    await restartHubOn(process.execPath);
    await eventually(() => host.sh(command), 60_000);
    await lab.waitForState({ name: "fresh" }, /^Converged/);
    await host.sh(`[ ! -e ${AGENT_PATHS.nodeDropIn} ] && [ ! -e ${AGENT_PATHS.fetchedNodes} ]`);
  });

  test("the package of a Node that needs libatomic, as those from 25 on do, installs that library", async () => {
    const [host] = hosts;
    const node = join(scratch(), "node");
    copyFileSync(process.execPath, node);
    await run([(await debianTool("patchelf", "patchelf")).path, "--add-needed", "libatomic.so.1", node]);
    await lab.ok(["agent-package", buildPath(`oakum-agent-${release()}-${OWN_ARCHITECTURE}.deb`), "--node", node]);
    await host.sh("dpkg --purge oakum-agent libatomic1");
    await host.sh(await enrolCommand("atomic"));
    await lab.waitForState({ name: "atomic" }, /^Converged/);
    assert.match(await host.sh("dpkg --status oakum-agent"), /^Depends: libatomic1, .*libc6 \(>= 2/m);
    await host.sh("apt-get check");
  });
});
