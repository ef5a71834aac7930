// The agent's firewall driver against the real nft and kernel.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { RED_HAT_NFTABLES_UNIT } from "../support/nftables-units.js";
import { sequentialTests } from "../support/sequential-tests.js";

/** Tables of other programs, which the agent must never touch. */
const FOREIGN_TABLES = `table ip nat { chain CNI-HOSTPORT-DNAT { tcp dport 8443 counter; }; }
table ip kube-proxy { chain services { ip daddr 10.96.0.1 accept; }; }`;
/** With the hub's replies untracked, a filter that relies on tracking cuts the host off, unless it allows them. */
const UNTRACKED_HUB_TRAFFIC = `table inet untracked {
  chain in { type filter hook prerouting priority raw; tcp sport 17443 notrack; }
  chain out { type filter hook output priority raw; tcp dport 17443 notrack; }
}`;

const NODE = ["/usr/lib/oakum-agent/node", "-e"];

const allow = (rules, more = {}) => ({ firewall: { allow: rules, ...more } });

/** Connects `host` to a server on `peer`, which answers only once its /srv changes. The answer goes to /run/got. */
async function openWaitingConnection(host, peer) {
  const server = `net.createServer((s) => fs.watch("/srv", () => s.end("late"))).listen(9000)`;
  const client = `net.connect(9000, "${peer.address}", () => fs.writeFileSync("/run/got", ""))
    .on("data", (text) => fs.writeFileSync("/run/got", text))`;
  const retrying = ["--property=Restart=on-failure", "--property=RestartSec=1", "--property=StartLimitBurst=100"];
  await peer.run(["systemd-run", "--unit=slow", ...NODE, server]);
  await host.run(["systemd-run", "--unit=waiting", ...retrying, ...NODE, client]);
  await eventually(() => host.run(["cat", "/run/got"]));
}

/** Resolves to whether raw IP packets with this protocol number get from `sender` to `receiver`. */
async function protocolArrives(protocol, sender, receiver) {
  const openRawSocket = `socket(S, 2, 3, ${protocol}) or die`;
  const receive = `${openRawSocket}; alarm 2; recv(S, $m, 99, 0)`;
  const receiving = receiver.try(["perl", "-e", receive]).catch(() => ({ code: 1 }));

  const address = `pack("Sx2C4x8", 2, split(/\\./, "${receiver.address}"))`;
  const send = `${openRawSocket}; for (1..15) { send(S, "x" x 20, 0, ${address}); select(undef, undef, undef, 0.1) }`;
  await sender.run(["perl", "-e", send]);
  return (await receiving).code === 0;
}

describe("the firewall on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let peer;
  let foreignTablesBefore;

  async function loadRules(script) {
    await host.put("/run/rules.nft", `${script}\n`);
    await host.sh("nft -f /run/rules.nft");
  }

  const listForeignTables = () => host.sh("nft -j list table ip nat; nft -j list table ip kube-proxy");
  const listOwnTable = () => host.sh("nft list table inet oakum || true");
  /** The kernel gives the table a new handle each time that it is loaded. */
  const tableHandle = () => host.sh("nft -a list table inet oakum | sed -n 1p");
  const probeAll = (...ports) => Promise.all(ports.map((port) => probe(host, port)));

  before(async () => {
    [host, peer] = await lab.start(2);
    await loadRules(FOREIGN_TABLES);
    foreignTablesBefore = await listForeignTables();
    await openWaitingConnection(host, peer);
  });
  after(() => lab.stop());

  test("a plan lists the listening ports that it would close, and closing sshd's port needs closeSsh", async () => {
    await host.install("openssh-server");
    await host.listenOn(8080);
    await eventually(async () => assert.deepEqual(await probeAll(22, 8080), ["open", "open"]));

    const planned = async (spec) =>
      (await lab.plan(profile(spec)))
        .filter(({ name }) => name === host.name)
        .map(({ action, target, detail }) => `${action} ${target}: ${detail}`);

    assert.deepEqual(await planned(allow({ ssh: { ports: [22] } })), [
      "allow ssh: tcp 22 from anywhere",
      "close tcp/8080: node listens on it",
      "close *: all other incoming traffic",
    ]);

    const sshRefusal = /the rules would close port 22, on which sshd listens; allow it, or set firewall.closeSsh/;
    assert.match((await planned(allow({})))[0], sshRefusal);
    await lab.applyProfile(allow({ dns: { ports: [22], protocol: "udp" } }));
    await lab.waitForState(host, sshRefusal);

    // The guard also holds when systemd listens on behalf of sshd.
    await host.sh("systemctl disable --now ssh; systemctl start ssh.socket; systemctl reload oakum-agent");
    assert.match((await planned(allow({})))[0], sshRefusal);
    assert.equal(await listOwnTable(), "");
    assert.equal(await probe(host, 22), "open");

    await lab.convergeProfile(allow({}, { closeSsh: true }));
    assert.deepEqual(await probeAll(22, 8080), ["dropped", "dropped"]);
    await host.sh("systemctl stop ssh.socket ssh");
  });

  test("ranges are inclusive in either spelling, may overlap, and protocols need no ports", async () => {
    const rules = {
      nodes: { ports: ["30000-31000", "30500:32767", "UNQUOTED"] },
      vrrp: { protocol: 112 },
      gre: { protocol: "GRE" },
    };
    // The range is left unquoted, because YAML 1.1 would read it as a number in base 60.
    await lab.converge(profile(allow(rules, { logDrops: true })).replace('"UNQUOTED"', "23:25"));
    assert.deepEqual(await probeAll(30000, 32767, 23, 25), Array(4).fill("refused"));
    assert.deepEqual(await probeAll(29999, 32768, 26), Array(3).fill("dropped"));

    // Later releases of nft print the default burst.
    const loaded = (await lab.statusOf(host)).firewallRules.map((rule) => rule.replace(" burst 5 packets", ""));
    assert.deepEqual(loaded.slice(-4), [
      'meta l4proto 47 accept comment "gre"',
      'tcp dport { 23-25, 30000-32767 } accept comment "nodes"',
      'meta l4proto 112 accept comment "vrrp"',
      'limit rate 10/second log prefix "oakum drop: "',
    ]);

    assert.equal(await protocolArrives(112, peer, host), true);
    assert.equal(await protocolArrives(113, peer, host), false);
    for (const ports of ["32767-30000", "0", "65536", "30000..32767"]) {
      const { code, stderr } = await lab.run(["apply", "-f", "-"], profile(allow({ bad: { ports: [ports] } })));
      assert.equal(code, 2, stderr);
      assert.match(stderr, /spec.firewall.allow.bad.ports\[0\]: /);
    }
  });

  test("a connection that was waiting for an answer before the first rules still gets it", async () => {
    assert.match(await listOwnTable(), /policy drop/);
    await peer.run(["mkdir", "/srv/answer"]);
    await eventually(async () => assert.equal(await host.run(["cat", "/run/got"]), "late"));
  });

  test("IPv6 sources are honoured, and a selector follows labels and lets nobody in while it matches none", async () => {
    await host.sh("ip address add fd00::1/64 dev host0 nodad");
    await peer.sh("ip address add fd00::2/64 dev host0 nodad");
    await lab.convergeProfile(allow({ web: { ports: [8080], from: ["fd00::3"] } }));
    assert.equal(await peer.reaches("fd00::1", 8080), false);

    await lab.convergeProfile(allow({ web: { ports: [8080], from: ["fd00::/64"] } }));
    assert.equal(await peer.reaches("fd00::1", 8080), true);
    assert.equal(await peer.reaches(host.address, 8080), false);

    await lab.convergeProfile(allow({ web: { ports: [8080], fromSelector: { matchLabels: { role: "client" } } } }));
    assert.equal(await peer.reaches(host.address, 8080), false);
    assert.equal(await probe(host, 8080), "dropped");

    await lab.ok(["host", "label", peer.name, "role=client"]);
    await eventually(async () => assert.ok(await peer.reaches(host.address, 8080)));
    assert.equal(await probe(host, 8080), "dropped");
    await lab.ok(["host", "label", peer.name, "role-"]);
    await eventually(async () => assert.ok(!(await peer.reaches(host.address, 8080))));
  });

  /** These rules let the hub's replies in even when they are untracked. */
  const highPortsOpen = allow({ hub: { ports: ["1024-65535"] } });

  test("rules that cut off the hub undo themselves, and are not tried again", async () => {
    await lab.convergeProfile(highPortsOpen);
    await loadRules(UNTRACKED_HUB_TRAFFIC);
    const confirmed = await listOwnTable();

    await lab.applyProfile(allow({ web: { ports: [80] } }));
    await lab.waitForState(host, /^Failing: firewall inet oakum: the new rules cut this host off from the hub/, 90_000);
    assert.equal(await listOwnTable(), confirmed);
    assert.doesNotMatch(await host.sh("cat /etc/oakum-agent/firewall.nft"), /"web"/);

    // A restarted agent must not load the rules again. It reports a rival firewall only at the end of a pass over the
    // rules, so that warning shows that it has had its chance.
    const loaded = await tableHandle();
    await host.sh("systemctl stop oakum-agent; systemd-run --unit=firewalld sleep 600; systemctl start oakum-agent");
    await lab.waitForWarning(host, /firewalld is active/);
    assert.equal(await tableHandle(), loaded);
    await host.sh("systemctl stop firewalld");
  });

  test("such rules also undo themselves when the agent is killed right after loading them", async () => {
    const confirmed = await listOwnTable();
    // systemd must not restart the agent, because a running agent would undo the rules itself.
    await host.put("/run/systemd/system/oakum-agent.service.d/stay-dead.conf", "[Service]\nRestart=no\n");
    await host.sh("systemctl daemon-reload");

    const killing = host.sh(
      "until nft list table inet oakum | grep -c fatal; do sleep 0.05; done; systemctl kill --signal=KILL oakum-agent",
    );
    await lab.applyProfile(allow({ fatal: { ports: [80] } }));
    await killing;
    assert.match(await listOwnTable(), /fatal/);
    await eventually(async () => assert.equal(await listOwnTable(), confirmed), 40_000);
    assert.equal(await host.sh("systemctl is-active oakum-agent || true"), "failed");

    await host.sh(
      "rm -r /run/systemd/system/oakum-agent.service.d; systemctl daemon-reload; nft delete table inet untracked",
    );
    await host.sh("systemctl start oakum-agent");
    await lab.convergeProfile(allow({ fatal: { ports: [80] } }));
  });

  test("other programs' tables are untouched by all these changes, and also when the rules are removed", async () => {
    assert.equal(await listForeignTables(), foreignTablesBefore);
    await lab.convergeProfile({ firewall: { state: "absent" } });
    assert.equal(await listOwnTable(), "");
    assert.deepEqual(await listForeignTables(), foreignTablesBefore);
    assert.equal(await host.sh("find /etc/systemd /etc/oakum-agent -name '*firewall*'"), "");
  });

  test("a flushed ruleset is restored, and other firewalls that overrule or flush it cause a warning", async () => {
    await lab.convergeProfile(allow({ web: { ports: [80] } }));
    const confirmed = await listOwnTable();
    await host.sh("systemctl start nftables");
    await lab.waitForWarning(host, /nftables.service is active/);
    await eventually(async () => assert.equal(await listOwnTable(), confirmed));
    await host.sh("systemctl stop nftables");

    await host.install("ufw");
    await host.sh(
      "sed -i s/^ENABLED=no/ENABLED=yes/ /etc/ufw/ufw.conf; systemd-run --unit=firewalld sleep 600; systemctl reload oakum-agent",
    );
    await lab.waitForWarning(host, /^ufw is enabled.*\nfirewalld is active[^\n]*$/);
    assert.match(await lab.stdout(["status"]), new RegExp(`${host.name}: warning: ufw is enabled`));
    await host.sh("sed -i s/^ENABLED=yes/ENABLED=no/ /etc/ufw/ufw.conf");
  });

  test("a missing nft is a failure only until its package is declared, and progress from then on", async () => {
    await host.sh("dpkg --purge nftables");
    const rules = allow({ web: { ports: [80] }, other: { ports: [81] } });
    await lab.applyProfile(rules);
    await lab.waitForState(host, /^Failing: .*nft is not installed; add nftables/);

    // A slow package manager keeps the host in that state for long enough to be seen.
    await host.put(
      "/etc/apt/apt.conf.d/slow",
      'DPkg::Pre-Invoke { "until test -e /run/go-on; do sleep 0.2; done"; };\n',
    );
    await lab.applyProfile({ ...rules, packages: { nftables: {} } });
    await lab.waitForState(host, /^Waiting: firewall .*: it follows once the package nftables is installed/);

    await host.sh("touch /run/go-on; rm /etc/apt/apt.conf.d/slow");
    await lab.convergeProfile({ ...rules, packages: { nftables: {} } });
    assert.match(await listOwnTable(), /elements = \{ 81 \}/);
  });

  test("a boot unit that differs is rewritten, and the rules are not loaded again for it", async () => {
    const unit = "/etc/systemd/system/oakum-firewall.service";

    const loaded = await tableHandle();
    await host.sh(
      `sed -i 's/^Before=.*/& sysinit.target/' ${unit}; systemctl daemon-reload; systemctl reload oakum-agent`,
    );
    await eventually(async () => {
      assert.equal(await host.sh(`grep ^Before= ${unit}`), "Before=network-pre.target");
      assert.equal(await host.sh("systemctl show --value -p Before oakum-firewall"), "network-pre.target");
    });
    assert.equal(await tableHandle(), loaded);
  });

  test("confirmed rules come back at boot with neither the hub nor the agent, beside the administrator's", async () => {
    const confirmed = await listOwnTable();
    await host.put("/etc/systemd/system/nftables.service", RED_HAT_NFTABLES_UNIT);
    await host.put("/etc/sysconfig/nftables.conf", "flush ruleset\ntable inet administrator {}\n");
    await host.sh("systemctl enable nftables");

    await lab.server.stop();
    await host.sh("systemctl disable oakum-agent");
    await host.reboot();
    assert.deepEqual(await listOwnTable(), confirmed);
    assert.equal(await host.sh("systemctl is-active oakum-agent || true"), "inactive");
    assert.match(await host.sh("nft list tables"), /inet administrator/);

    const activationTimeOf = async (unit) =>
      Number(await host.sh(`systemctl show --value -p ActiveEnterTimestampMonotonic ${unit}`));
    assert.ok((await activationTimeOf("oakum-firewall")) <= (await activationTimeOf("network-pre.target")));
  });
});
