// The agent against real nft. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { RED_HAT_NFTABLES_UNIT } from "../support/nftables-units.js";
import { sequentialTests } from "../support/sequential-tests.js";

const OTHERS = `table ip nat { chain CNI-HOSTPORT-DNAT { tcp dport 8443 counter; }; }
table ip kube-proxy { chain services { ip daddr 10.96.0.1 accept; }; }`;
/** With the hub's replies untracked, a filter that relies on tracking cuts the host off, unless it allows them. */
const UNTRACKED = `table inet untracked {
  chain in { type filter hook prerouting priority raw; tcp sport 17443 notrack; }
  chain out { type filter hook output priority raw; tcp dport 17443 notrack; }
}`;

describe("the firewall on real hosts", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let peer;
  let others;
  const allow = (rules, more = {}) => ({ firewall: { allow: rules, ...more } });
  const load = (script) => host.put("/run/rules.nft", `${script}\n`).then(() => host.sh("nft -f /run/rules.nft"));
  const listOthers = () => host.sh("nft -j list table ip nat; nft -j list table ip kube-proxy");
  const table = () => host.sh("nft list table inet oakum || true");
  const probeAll = (...ports) => Promise.all(ports.map((port) => probe(host, port)));

  before(async () => {
    [host, peer] = await lab.start(2);
    await load(OTHERS);
    others = await listOthers();
    const node = ["/usr/lib/oakum-agent/node", "-e"];
    const server = `net.createServer((s) => fs.watch("/srv", () => s.end("late"))).listen(9000)`;
    const client = `net.connect(9000, "${peer.address}", () => fs.writeFileSync("/run/got", "")).on("data", (text) => fs.writeFileSync("/run/got", text))`;
    await peer.run(["systemd-run", "--unit=slow", ...node, server]);
    await host.run([
      "systemd-run",
      "--unit=waiting",
      "--property=Restart=on-failure",
      "--property=RestartSec=1",
      "--property=StartLimitBurst=100",
      ...node,
      client,
    ]);
    await eventually(() => host.run(["cat", "/run/got"]));
  });
  after(() => lab.stop());

  test("a plan lists the listening ports that it would close, and sshd's needs a field of its own", async () => {
    await host.install("openssh-server");
    await host.listenOn(8080);
    await eventually(async () => assert.deepEqual(await probeAll(22, 8080), ["open", "open"]));
    const planned = async (spec) =>
      (await lab.plan(profile(spec)))
        .filter(({ name }) => name === host.name)
        .map((c) => `${c.action} ${c.target}: ${c.detail}`);
    assert.deepEqual(await planned(allow({ ssh: { ports: [22] } })), [
      "allow ssh: tcp 22 from anywhere",
      "close tcp/8080: node listens on it",
      "close *: all other incoming traffic",
    ]);

    const guarded = /the rules would close port 22, on which sshd listens; allow it, or set firewall.closeSsh/;
    assert.match((await planned(allow({})))[0], guarded);
    await lab.applyProfile(allow({ dns: { ports: [22], protocol: "udp" } }));
    await lab.waitForState(host, guarded);
    await host.sh("systemctl disable --now ssh; systemctl start ssh.socket; systemctl reload oakum-agent");
    assert.match((await planned(allow({})))[0], guarded);
    assert.deepEqual([await table(), await probe(host, 22)], ["", "open"]);

    await lab.convergeProfile(allow({}, { closeSsh: true }));
    assert.deepEqual(await probeAll(22, 8080), ["dropped", "dropped"]);
    await host.sh("systemctl stop ssh.socket ssh");
  });

  test("ranges are inclusive in either spelling, may overlap, and protocols need no ports", async () => {
    const rules = {
      nodes: { ports: ["30000-31000", "30500:32767", "B60"] },
      vrrp: { protocol: 112 },
      gre: { protocol: "GRE" },
    };
    await lab.converge(profile(allow(rules, { logDrops: true })).replace('"B60"', "23:25"));
    assert.deepEqual(await probeAll(29999, 30000, 32767, 32768, 23, 25, 26), [
      "dropped",
      "refused",
      "refused",
      "dropped",
      "refused",
      "refused",
      "dropped",
    ]);
    // Later releases of nft print the default burst.
    const loaded = (await lab.statusOf(host)).firewallRules.map((rule) => rule.replace(" burst 5 packets", ""));
    assert.deepEqual(loaded.slice(-4), [
      'meta l4proto 47 accept comment "gre"',
      'tcp dport { 23-25, 30000-32767 } accept comment "nodes"',
      'meta l4proto 112 accept comment "vrrp"',
      'limit rate 10/second log prefix "oakum drop: "',
    ]);

    const arrives = async (protocol) => {
      const open = `socket(S, 2, 3, ${protocol}) or die`;
      const hearing = host.try(["perl", "-e", `${open}; alarm 2; recv(S, $m, 99, 0)`]).catch(() => ({ code: 1 }));
      const to = `pack("Sx2C4x8", 2, split(/\\./, "${host.address}"))`;
      await peer.run([
        "perl",
        "-e",
        `${open}; for (1..15) { send(S, "x" x 20, 0, ${to}); select(undef, undef, undef, 0.1) }`,
      ]);
      return (await hearing).code === 0;
    };
    assert.deepEqual([await arrives(112), await arrives(113)], [true, false]);
    for (const ports of ["32767-30000", "0", "65536", "30000..32767"]) {
      const { code, stderr } = await lab.run(["apply", "-f", "-"], profile(allow({ bad: { ports: [ports] } })));
      assert.deepEqual([code, /spec.firewall.allow.bad.ports\[0\]: /.test(stderr)], [2, true], stderr);
    }
  });

  test("a connection that was waiting for an answer before the first rules still gets it", async () => {
    assert.match(await table(), /policy drop/);
    await peer.run(["mkdir", "/srv/answer"]);
    await eventually(async () => assert.equal(await host.run(["cat", "/run/got"]), "late"));
  });

  test("IPv6 sources count, and a selector follows labels and lets nobody in while it matches none", async () => {
    await host.sh("ip address add fd00::1/64 dev host0 nodad");
    await peer.sh("ip address add fd00::2/64 dev host0 nodad");
    await lab.convergeProfile(allow({ web: { ports: [8080], from: ["fd00::3"] } }));
    assert.equal(await peer.reaches("fd00::1", 8080), false);
    await lab.convergeProfile(allow({ web: { ports: [8080], from: ["fd00::/64"] } }));
    assert.deepEqual([await peer.reaches("fd00::1", 8080), await peer.reaches(host.address, 8080)], [true, false]);

    await lab.convergeProfile(allow({ web: { ports: [8080], fromSelector: { matchLabels: { role: "client" } } } }));
    assert.deepEqual([await peer.reaches(host.address, 8080), await probe(host, 8080)], [false, "dropped"]);
    await lab.ok(["host", "label", peer.name, "role=client"]);
    await eventually(async () => assert.ok(await peer.reaches(host.address, 8080)));
    assert.equal(await probe(host, 8080), "dropped");
    await lab.ok(["host", "label", peer.name, "role-"]);
    await eventually(async () => assert.ok(!(await peer.reaches(host.address, 8080))));
  });

  const lifeline = allow({ hub: { ports: ["1024-65535"] } });

  test("rules that cut off the hub undo themselves, and are not tried again", async () => {
    await lab.convergeProfile(lifeline);
    await load(UNTRACKED);
    const confirmed = await table();
    await lab.applyProfile(allow({ web: { ports: [80] } }));
    await lab.waitForState(host, /^Failing: firewall inet oakum: the new rules cut this host off from the hub/, 90_000);
    assert.equal(await table(), confirmed);
    assert.doesNotMatch(await host.sh("cat /etc/oakum-agent/firewall.nft"), /"web"/);

    const handle = () => host.sh("nft -a list table inet oakum | sed -n 1p");
    const loaded = await handle();
    await host.sh("systemctl restart oakum-agent");
    await sleep(4_000);
    assert.equal(await handle(), loaded);
  });

  test("they also undo themselves when the agent is killed right after loading them", async () => {
    const confirmed = await table();
    // So that systemd does not bring the agent back, which would mend it itself.
    await host.put("/run/systemd/system/oakum-agent.service.d/stay-dead.conf", "[Service]\nRestart=no\n");
    await host.sh("systemctl daemon-reload");
    const killing = host.sh(
      "until nft list table inet oakum | grep -c fatal; do sleep 0.05; done; systemctl kill --signal=KILL oakum-agent",
    );
    await lab.applyProfile(allow({ fatal: { ports: [80] } }));
    await killing;
    assert.match(await table(), /fatal/);
    await eventually(async () => assert.equal(await table(), confirmed), 40_000);
    assert.equal(await host.sh("systemctl is-active oakum-agent || true"), "failed");

    await host.sh(
      "rm -r /run/systemd/system/oakum-agent.service.d; systemctl daemon-reload; nft delete table inet untracked",
    );
    await host.sh("systemctl start oakum-agent");
    await lab.convergeProfile(allow({ fatal: { ports: [80] } }));
  });

  test("other tables are as they were after all that, and after the rules are removed", async () => {
    assert.equal(await listOthers(), others);
    await lab.convergeProfile({ firewall: { state: "absent" } });
    assert.deepEqual([await table(), await listOthers()], ["", others]);
    assert.equal(await host.sh("find /etc/systemd /etc/oakum-agent -name '*firewall*'"), "");
  });

  test("a flushed ruleset is restored, and firewalls that overrule or flush it are named", async () => {
    await lab.convergeProfile(allow({ web: { ports: [80] } }));
    const confirmed = await table();
    await host.sh("systemctl start nftables");
    await lab.waitForWarning(host, /nftables.service is active/);
    await eventually(async () => assert.equal(await table(), confirmed));
    await host.sh("systemctl stop nftables");

    await host.install("ufw");
    await host.sh(
      "sed -i s/^ENABLED=no/ENABLED=yes/ /etc/ufw/ufw.conf; systemd-run --unit=firewalld sleep 600; systemctl reload oakum-agent",
    );
    await lab.waitForWarning(host, /^ufw is enabled.*\nfirewalld is active[^\n]*$/);
    assert.match((await lab.ok(["status"])).stdout, new RegExp(`${host.name}: warning: ufw is enabled`));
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
    assert.match(await table(), /elements = \{ 81 \}/);
  });

  test("a boot unit that differs is rewritten, and the rules are not loaded again for it", async () => {
    const unit = "/etc/systemd/system/oakum-firewall.service";
    const handle = () => host.sh("nft -a list table inet oakum | sed -n 1p");
    const loaded = await handle();
    await host.sh(
      `sed -i 's/^Before=.*/& sysinit.target/' ${unit}; systemctl daemon-reload; systemctl reload oakum-agent`,
    );
    await eventually(async () => {
      assert.equal(await host.sh(`grep ^Before= ${unit}`), "Before=network-pre.target");
      assert.equal(await host.sh("systemctl show --value -p Before oakum-firewall"), "network-pre.target");
    });
    assert.equal(await handle(), loaded);
  });

  test("confirmed rules come back at boot with neither the hub nor the agent, beside the administrator's", async () => {
    const confirmed = await table();
    await host.put("/etc/systemd/system/nftables.service", RED_HAT_NFTABLES_UNIT);
    await host.put("/etc/sysconfig/nftables.conf", "flush ruleset\ntable inet administrator {}\n");
    await host.sh("systemctl enable nftables");
    await lab.server.stop();
    await host.sh("systemctl disable oakum-agent");
    await host.reboot();
    assert.deepEqual(
      [await table(), await host.sh("systemctl is-active oakum-agent || true")],
      [confirmed, "inactive"],
    );
    assert.match(await host.sh("nft list tables"), /inet administrator/);
    const startOf = async (unit) =>
      Number(await host.sh(`systemctl show --value -p ActiveEnterTimestampMonotonic ${unit}`));
    assert.ok((await startOf("oakum-firewall")) <= (await startOf("network-pre.target")));
  });
});
