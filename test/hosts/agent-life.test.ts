// The life of an agent, from the printed enrolment command to the removal of its package.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { release } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { enrolmentCommand } from "./agent.js";

const SHORT_CERTIFICATE_LIFETIME = { OAKUM_AGENT_CERTIFICATE_LIFETIME: "90s" };
const SYS_SETHOSTNAME = process.arch === "x64" ? 170 : 161;

/**
 * Returns an argv that runs `command` in a new mount namespace, after `disguise` has made it look like another
 * system.
 */
function inDisguise(disguise, command) {
  const tools = `
    replace() { f=$(mktemp); printf '%b\\n' "$2" >$f; chmod 755 $f; mount --bind $f "$1"; }
    release() { replace /usr/lib/os-release "$1"; }
    fake() { replace "$(command -v $1)" "#!/bin/sh\\n$2"; }`;
  return ["unshare", "--mount", "sh", "-c", `${tools}\n${disguise}\n${command}`];
}

/** Each row has a disguise, and a pattern for the cause that the refusal must name. */
const UNSUPPORTED_SYSTEMS = [
  ["mount -t tmpfs none /run", "systemd does not run here"],
  [
    "mount -t tmpfs none /run; mkdir -p /run/systemd/system; touch /run/ostree-booted",
    "it is an immutable ostree system",
  ],
  ["mount --bind -o ro /usr /usr", "its /usr is read-only"],
  ["release 'ID=opensuse-leap\\nID_LIKE=suse'", "it belongs neither to Debian's family, .*"],
  [
    "release ID=alpine; fake getconf 'exit 1'",
    "its C library is not glibc, but musl or another; it belongs neither .*",
  ],
  ["release 'ID=centos\\nVERSION_ID=7'", "it has no dnf; its release is too old"],
  ["release 'ID=ubuntu\\nVERSION_ID=18.04'", "its release is too old"],
  ["fake getconf 'echo glibc 2.9'", "its glibc is 2.9, and the agent needs 2.28"],
  ["fake uname 'echo riscv64'", "its architecture is riscv64"],
];

/** Renames a host and runs an enrolment command on it. hostname(1) would refuse some names that the kernel accepts. */
function enrol(host, name, command) {
  const setHostname = `perl -e 'syscall(${SYS_SETHOSTNAME}, $n = "${name}", ${name.length})'`;
  return host.try(["sh", "-c", `${setHostname}; ${command}`]);
}

/** Returns a profile for the enrolled hosts, with a service that runs `command`. */
function appProfile(command, more = {}) {
  return {
    selector: { matchLabels: { site: "zurich", "oakum/os-family": "debian" } },
    files: { "/etc/systemd/system/app.service": { content: `[Service]\nExecStart=${command}\n`, restart: "app" } },
    services: { app: {} },
    firewall: { allow: { web: { ports: [80] } } },
    ...more,
  };
}

describe("the life of an agent on hosts that oakum did not make", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  const nuc = { name: "nuc-1" };
  const db = { name: "db-1" };
  let hosts;
  let firstExpiryMs;

  const newEnrolmentCommand = (...flags) => enrolmentCommand(lab, hosts[0], ...flags);

  before(async () => {
    hosts = await lab.start(3, SHORT_CERTIFICATE_LIFETIME);
    for (const host of hosts) {
      await forgetAgent(host);
      await host.sh("rm -r /usr/lib{,exec}/oakum-agent /usr/bin/oakum /usr/lib/systemd/system/oakum-agent.service");
      await host.put("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    }
    // journald files its journal under the machine id, so it must learn of the new one.
    for (const host of hosts) await host.sh("systemctl restart systemd-journald; journalctl --flush");
    await Promise.all(hosts.map((host) => host.install("curl")));
  });
  after(() => lab.stop());

  test("an unsupported system is refused with the cause, before anything is installed or the token is spent", async () => {
    const [host] = hosts;
    const command = await newEnrolmentCommand();
    for (const [disguise, cause] of UNSUPPORTED_SYSTEMS) {
      const { code, stderr } = await host.try(inDisguise(disguise, command));
      assert.equal(code, 1, disguise);
      assert.match(
        stderr,
        new RegExp(`^error: this system, .* is not supported: ${cause}. The agent runs on Debian 11`),
      );
    }
    assert.equal(await host.versionOf("oakum-agent"), undefined);
    assert.equal((await lab.names("hosts")).length, hosts.length);
  });

  test("one printed command enrols a host that has no Node, under one lower-case name", async () => {
    const command = await newEnrolmentCommand("--label", "site=zurich", "--uses", "2");

    // A command whose checksum was changed installs nothing.
    const tampered = await enrol(hosts[0], "NUC-1", edited(command, /echo "./, 'echo "0000'));
    assert.notEqual(tampered.code, 0);
    assert.equal(await hosts[0].versionOf("oakum-agent"), undefined);

    const { code, stdout, stderr } = await enrol(hosts[0], "NUC-1.Example.com", command);
    assert.equal(code, 0, stdout + stderr);
    await lab.waitForState(nuc, /^Converged/);

    const { metadata, status } = await lab.getHost(nuc);
    const { "oakum/arch": architecture, ...labels } = metadata.labels;
    assert.deepEqual(labels, {
      site: "zurich",
      "oakum/host": "nuc-1",
      "oakum/os": "debian",
      "oakum/os-family": "debian",
    });
    assert.equal(architecture, await hosts[0].sh("dpkg --print-architecture"));
    firstExpiryMs = Date.parse(status.facts.certificateExpiresAt);

    assert.match((await enrol(hosts[0], "NUC-1", command)).stderr, /enrolled as nuc-1 already/);

    assert.match(
      (await enrol(hosts[1], "nuc-1", command)).stderr,
      /there is a host named nuc-1 already; rename this host/,
    );
    assert.match((await enrol(hosts[1], "db_1", command)).stderr, /"db_1" cannot name a host/);
    assert.equal((await enrol(hosts[1], "db-1", command)).code, 0);
    assert.match((await enrol(hosts[2], "third", command)).stderr, /used up/);
  });

  test("the printed command repairs a broken install, and the host stays enrolled", async () => {
    const [host] = hosts;
    const command = await newEnrolmentCommand();
    const { metadata } = await lab.getHost(nuc);

    await host.sh("systemctl stop oakum-agent; truncate --size=20000 /usr/libexec/oakum-agent/node");
    assert.match(await host.sh(command), /The agent is installed again, and this machine stays enrolled/);
    await host.sh("dpkg --verify oakum-agent | diff /dev/null -; systemctl is-active oakum-agent");
    await lab.waitForState(nuc, /^Converged/);
    assert.equal((await lab.getHost(nuc)).metadata.uid, metadata.uid);
  });

  test("`oakum host enrol` refuses an unsupported system too", async () => {
    const [token] = /OAKUM_JOIN_TOKEN=\S+/.exec(await newEnrolmentCommand());
    const command = `${token} oakum host enrol --hub 127.0.0.1:1 --public-hub 127.0.0.1:1`;
    const noSystemd = "mount -t tmpfs none /run";
    assert.match((await hosts[0].try(inDisguise(noSystemd, command))).stderr, /not supported: systemd does not run/);
    const allowed = await hosts[0].try(inDisguise(noSystemd, `${command} --without-systemd`));
    assert.match(allowed.stderr, /enrolled as nuc-1 already/);
  });

  test("two hosts with one machine id stay two hosts, and both get a warning", async () => {
    await lab.waitForWarning(nuc, /nuc-1 has the same machine id as db-1/);
    await lab.waitForWarning(db, /db-1 has the same machine id as nuc-1/);

    await hosts[1].put("/etc/machine-id", "f123456789abcdef0123456789abcdef\n");
    await hosts[1].sh("systemctl restart oakum-agent");
    await lab.waitForWarning(nuc, /^$/);
  });

  test("hosts in no cluster take turns by their profile's maxUnavailable, and the first failure stops it", async () => {
    await lab.convergeProfile(appProfile("sleep 1000"), "base");
    await lab.applyProfile(appProfile("sleep nonsense"), "base");
    await lab.waitForOutput(["status"], /Permits of standalone.hosts, 1 waiting. Stopped: stopped at .*: service app/);

    const states = await Promise.all(hosts.slice(0, 2).map((host) => host.sh("systemctl is-active app || true")));
    assert.equal(states.filter((state) => state === "active").length, 1);
    await lab.convergeProfile(appProfile("sleep 2000"), "base");

    // With maxUnavailable: 2, both hosts get their permits together.
    const eventCount = (await lab.events("host")).length;
    await lab.convergeProfile(appProfile("sleep 3000", { maxUnavailable: 2 }), "base");
    const permits = (await lab.events("host")).slice(eventCount).filter(({ reason }) => reason === "Permitted");
    assert.equal(permits.length, 2, JSON.stringify(permits));
    const gapMs = Math.abs(Date.parse(permits[1].time) - Date.parse(permits[0].time));
    assert.ok(gapMs < 2_000, JSON.stringify(permits));
  });

  test("a copy of an agent's state takes over neither the record nor the desired state", async () => {
    const [original, , clone] = hosts;
    const { metadata, status } = await lab.getHost(nuc);
    const archive = await original.sh("tar -C / -c var/lib/oakum-agent etc/oakum-agent/agent.json | base64");
    await clone.run(["sh", "-c", "base64 -d | tar -C / -x; systemctl start oakum-agent"], archive);
    await lab.waitForWarning(
      nuc,
      new RegExp(`third at ${clone.address} runs a copy of the agent of nuc-1, and is refused`),
    );

    // The copy stays refused while the original is offline.
    await original.sh("systemctl stop oakum-agent");
    await lab.waitForState(nuc, /^AgentSilent/);
    await original.sh("systemctl start oakum-agent");
    await lab.waitForState(nuc, /^Converged/);

    const afterwards = await lab.getHost(nuc);
    assert.deepEqual(afterwards.metadata.uid, metadata.uid);
    assert.deepEqual(afterwards.status.facts.addresses, status.facts.addresses);
    assert.equal(await clone.sh("nft list tables; systemctl is-active app || true"), "inactive");

    // With --replace, the copy becomes a host of its own.
    assert.equal((await enrol(clone, "third", `${await newEnrolmentCommand()} --replace`)).code, 0);
    await lab.waitForState({ name: "third" }, /^Converged/);
  });

  const setAgentVersion = (agentVersion) => lab.applyManifest(resource("Project", "default", { agentVersion }));
  const buildPath = (version) => join(lab.dataDir, "agent-builds", `${version}.cjs`);

  const waitForAgentVersion = (version) =>
    eventually(async () => {
      assert.equal((await lab.statusOf(nuc)).facts.agentVersion, version);
      await lab.waitForState(nuc, /^Converged/, 0);
    }, 60_000);

  test("agents upgrade themselves to the project's version, one first and then the others", async () => {
    const currentBuild = readFileSync(buildPath(release()), "utf8");
    writeFileSync(buildPath("9.0.0"), edited(currentBuild, `"${release()}"`, '"9.0.0"'));
    await setAgentVersion("8.0.0");
    await lab.waitForWarning(nuc, /the hub has no build of the agent 8.0.0/);

    await setAgentVersion("v9.0.0");
    await waitForAgentVersion("9.0.0");
    assert.equal(await hosts[0].sh("oakum --version"), "9.0.0");
    await eventually(async () => assert.ok(!(await lab.names("disruptionbudgets")).includes("agent.upgrades")));

    const upgradePermits = (await lab.events("host")).filter(({ message }) => /upgrade its agent/.test(message));
    const [first, second] = upgradePermits.map(({ time }) => Date.parse(time));
    assert.equal(upgradePermits.length, 3, JSON.stringify(upgradePermits));
    assert.ok(second - first >= 1_000, JSON.stringify(upgradePermits));
  });

  test("a build that crashes, has another digest or never connects stops at the first host, which falls back", async () => {
    // This build crashes.
    writeFileSync(buildPath("9.1.0"), "process.exit(1)");
    await setAgentVersion("9.1.0");
    await eventually(async () => {
      const stopped =
        /agent.upgrades, 2 waiting. Stopped: stopped at db-1, .* 9.1.0 did not reach the hub, so 9.0.0 runs again/;
      assert.match(await lab.stdout(["status"]), stopped);
    });
    assert.doesNotMatch((await lab.eventsOf(nuc)).map(({ message }) => message).join("\n"), /9\.1\.0/);

    // The build is swapped between the hub naming its digest and the agent downloading it. To hit that moment, the host
    // drops the answers from the hub's public port until the agent has tried to connect to that.
    const dropAnswers =
      "table inet delay { chain input { type filter hook input priority 0; tcp sport 17444 drop; }; }";
    await hosts[1].run(["nft", "--file", "-"], dropAnswers);
    writeFileSync(buildPath("9.1.1"), "process.exit(2)");
    await setAgentVersion("9.1.1");
    await eventually(async () => assert.match(await hosts[1].sh("ss -Htn state syn-sent"), /:17444/));
    writeFileSync(buildPath("9.1.1"), "require('fs').writeFileSync('/run/swapped', '')");
    await hosts[1].sh("nft delete table inet delay");
    await eventually(async () =>
      assert.match(
        (await lab.eventsOf(db)).map(({ message }) => message).join("\n"),
        /has another digest than the hub named/,
      ),
    );

    // This build runs, but never connects.
    writeFileSync(buildPath("9.2.0"), "setInterval(() => {}, 1000)");
    await setAgentVersion("9.2.0");
    await lab.waitForWarning(db, /the agent 9.2.0 did not reach the hub, so 9.0.0 runs again/);
    await setAgentVersion(release());
    await waitForAgentVersion(release());
  });

  test("certificates have renewed themselves, so agents connect after their first has expired", async () => {
    await eventually(() => assert.ok(Date.now() > firstExpiryMs), 90_000);
    await hosts[0].sh("systemctl restart oakum-agent");
    assert.match(await lab.stdout(["logs", nuc.name, "-u", "oakum-agent"]), /renewed the certificate/);
    assert.ok(Date.parse((await lab.statusOf(nuc)).facts.certificateExpiresAt) > Date.now());
  });

  test("removing the package changes no workload, and lists what remains", async () => {
    const [host] = hosts;
    const workload = () =>
      host.sh("systemctl show -p MainPID -p ActiveState app; nft -a list ruleset; cat /etc/systemd/system/app.service");
    const earlier = await workload();

    const purgeOutput = await host.sh("dpkg --purge oakum-agent");
    for (const line of [/file +\/etc\/systemd\/system\/app.service/, /service +app/, /firewall table +inet oakum/]) {
      assert.match(purgeOutput, line);
    }
    assert.equal(await workload(), earlier);
    const agentFiles = "ls /var/lib/oakum-agent /usr/lib{,exec}/oakum-agent 2>/dev/null";
    assert.equal(await host.sh(`${agentFiles} | grep -c 'identity\\|binpb\\|node' || true`), "0");

    await host.reboot();
    assert.equal(await probe(host, 80), "refused");
    assert.equal(await probe(host, 81), "dropped");
  });
});
