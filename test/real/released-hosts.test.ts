// Release 0.1.0 is built from the repository's history and makes real hosts. Then oakum and its agents are upgraded.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { OWN_ARCHITECTURE } from "../../libs/agent-package/portable-node.js";
import { packageFile, release } from "../../libs/base/package-files.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { enrolmentCommand } from "../hosts/agent.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { example } from "../support/example-manifest.js";
import { hostScratch, probe, realHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { cached, condaEnvironment } from "../support/tool-cache.js";
import { installForRealHosts } from "../support/tools.js";

const RELEASED = { commit: "d5e846f", version: "0.1.0" };
const SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ada@example.com";
const git = (...args) => ["git", "-C", packageFile("."), ...args];

async function buildRelease(folder) {
  const archive = join(scratch(), "release.tar");
  await run(git("archive", "--output", archive, RELEASED.commit));
  mkdirSync(folder);
  await run(["tar", "--extract", "-f", archive, "-C", folder]);
  await run(["npm", "ci", "--no-audit", "--no-fund"], { cwd: folder });
}

function manifestOf(version) {
  const [provider, , ...cluster] = example.replace("replicas: 3", "replicas: 2").split("\n---\n");
  const web = profile({
    packages: { "nginx-light": { ...(version && { version }), restart: ["nginx"] }, sudo: {} },
    files: {
      "/etc/nginx/conf.d/site.conf": { content: "server { listen 8080; }\n", restart: ["nginx"] },
      "/etc/nginx/conf.d/private.conf": { content: "# Nothing yet.\n", mode: "0640", restart: ["nginx"] },
    },
    services: { nginx: { state: "running" } },
    users: { ada: { groups: ["adm"], sudo: true, sshKeys: [SSH_KEY] } },
    firewall: { allow: { http: { ports: [80] }, metrics: { ports: [9100], fromCluster: true } } },
  });
  return documents(provider, web, ...cluster);
}

/** Prints everything on a host that an upgrade of oakum must leave as it is. */
const OBSERVE_SCRIPT = `
  systemctl show --property=Id,InvocationID nginx dbus systemd-journald
  dpkg-query --show; apt-mark showhold; id ada
  stat --format='%n %a %U %i' /etc/nginx/conf.d/* /home/ada/.ssh/authorized_keys /etc/sudoers.d/*
  cat /home/ada/.ssh/authorized_keys`;

const hasCommit = (await tryRun(git("cat-file", "-e", `${RELEASED.commit}^{commit}`))).code === 0;
const obstacle = hasCommit
  ? await installForRealHosts(hostScratch())
  : `this clone lacks the commit ${RELEASED.commit}`;

describe(`real hosts that ${RELEASED.version} made`, unless(obstacle), () => {
  const lab = new Lab();
  const test = sequentialTests(async () => (await lab.run(["status", "shop"])).stdout);
  let hosts;
  let manifest;
  let stateUnderRelease;

  const observe = () =>
    Promise.all(
      hosts.map(async (host) => ({
        init: await host.init(),
        state: await host.sh(OBSERVE_SCRIPT),
        ports: [await probe(host, 80), await probe(host, 8080)],
      })),
    );

  before(async () => {
    const cli = [process.execPath, join(await cached(`oakum-${RELEASED.commit}`, buildRelease), "dist/cli/main.js")];
    const listen = ["--listen", `127.0.0.1:${await freePort()}`, "--listen-public", `127.0.0.1:${await freePort()}`];
    const apply = (input) =>
      run([...cli, "apply", "-f", "-", "--wait"], { input, env: { OAKUM_CONFIG: lab.config }, timeoutMs: 660_000 });
    const server = spawn(cli[0], [cli[1], "up", "--data-dir", lab.dataDir, ...listen], { stdio: "inherit" });
    try {
      await eventually(() => lab.ok(["health"]), 120_000);
      await apply(manifestOf(undefined));
      hosts = await realHosts(lab);
      manifest = manifestOf(await hosts[0].versionOf("nginx-light"));
      await apply(manifest);

      // One host gets the release's package, as a host that was enrolled by the printed command has.
      const deb = join(scratch(), "agent.deb");
      await run([...cli, "agent-package", deb]);
      copyFileSync(deb, await hosts[0].outside("/root/agent.deb"));
      await hosts[0].sh("dpkg --install /root/agent.deb");
      await hosts[0].install("curl");
      stateUnderRelease = await observe();
    } finally {
      if (server.kill()) await once(server, "exit");
      await lab.up(listen);
    }
  });
  after(() => lab.stop());

  test("upgrading oakum changes nothing on the hosts", async () => {
    assert.match(stateUnderRelease[0].state, /^nginx-light$/m);
    assert.deepEqual(stateUnderRelease[0].ports, ["open", "dropped"]);
    // Logs come only from an agent that has called the new hub.
    for (const { name } of hosts) await eventually(() => lab.ok(["logs", name]), 60_000);
    await lab.converge(manifest);
    assert.deepEqual(await observe(), stateUnderRelease);
  });

  test("upgrading the agents changes nothing, and they read the old agents' state", async () => {
    await lab.applyManifest(resource("Project", "default", { agentVersion: release() }));
    for (const host of hosts) {
      await eventually(async () => assert.equal((await lab.statusOf(host)).facts.agentVersion, release()), 180_000);
    }
    await lab.converge(manifest);
    assert.deepEqual(await observe(), stateUnderRelease);
    for (const host of hosts) assert.ok(!(await lab.statusOf(host)).wantsPermit);
  });

  test("moving the agents to another Node changes nothing, though their launcher and unit predate that", async () => {
    const [host] = hosts;
    const prefix = await condaEnvironment("nodejs-24", ["nodejs=24"]);
    const builds = join(lab.dataDir, "agent-builds");
    const version = (await run([join(prefix, "bin/node"), "--print", "process.versions.node"])).trim();
    // That build looks for its libraries in ../lib.
    for (const each of hosts) {
      await each.sh("mkdir -p /usr/libexec/oakum-agent");
      await run(["cp", "--archive", join(prefix, "lib"), await each.outside("/usr/libexec/oakum-agent")]);
    }
    copyFileSync(join(prefix, "bin/node"), join(builds, `9.0.0-node-${version}-${OWN_ARCHITECTURE}`));
    const program = readFileSync(join(builds, `${release()}.cjs`), "utf8");
    writeFileSync(join(builds, "9.0.0.cjs"), edited(program, `"${release()}"`, '"9.0.0"'));

    await lab.applyManifest(resource("Project", "default", { agentVersion: "9.0.0" }));
    for (const each of hosts) {
      await eventually(async () => assert.equal((await lab.statusOf(each)).facts.nodeVersion, version), 180_000);
    }

    await lab.converge(manifest);
    assert.deepEqual(await observe(), stateUnderRelease);
    await host.reboot();
    const running = "$(readlink /proc/$(systemctl show --value -p MainPID oakum-agent)/exe) --version";
    await eventually(async () => assert.equal(await host.sh(running), `v${version}`));
  });

  test("the printed command replaces the release's package, and the host stays enrolled", async () => {
    const [host] = hosts;
    await lab.applyManifest(resource("Project", "default", { agentVersion: release() }));
    assert.match(await host.sh(await enrolmentCommand(lab, host)), /stays enrolled/);
    assert.equal(await host.versionOf("oakum-agent"), release().replace("-", "~"));
    const program = await host.sh("readlink /proc/$(systemctl show --value -p MainPID oakum-agent)/exe");
    assert.equal(program, "/usr/libexec/oakum-agent/node");
    await lab.converge(manifest);
  });
});
