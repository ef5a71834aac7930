// Ordinary edits of users, firewalls and packages, which must not lock anyone out, open a host or break all hosts at
// once.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { Repository, Signer } from "../support/repository.js";

describe("ordinary edits on real hosts", await withRealHosts("gpg", "gnupg"), () => {
  const lab = new Lab();
  let hosts;
  let host;
  let repository;
  let repositories;
  const onAll = (work) => Promise.all(hosts.map(work));
  const listOwnTable = (target = host) => target.sh("nft list table inet oakum || true");
  const noFirewall = { firewall: { state: "absent" } };

  async function planned(spec) {
    const { stdout, stderr } = await lab.ok(["plan", "-f", "-", "-o", "json"], profile(spec));
    const own = JSON.parse(stdout).changes.filter(({ name }) => name === host.name);
    return { lines: own.map(({ action, target, detail }) => `${action} ${target}: ${detail}`), warnings: stderr };
  }

  /** Converges on an edit, and asserts that the second host got its permit only after the first had made the change. */
  async function convergeHostByHost(spec, change) {
    const eventCount = (await lab.events("host")).length;
    await lab.convergeProfile(spec);
    const history = (await lab.events("host"))
      .slice(eventCount)
      .filter(({ reason, message }) => reason === "Permitted" || change.test(message))
      .map(({ subject, reason }) => `${subject.name} ${reason === "Permitted" ? "permit" : "change"}`);
    const hostsInOrder = history[0]?.startsWith(host.name) ? hosts : hosts.toReversed();
    assert.deepEqual(
      [...new Set(history)],
      hostsInOrder.flatMap(({ name }) => [`${name} permit`, `${name} change`]),
    );
  }

  before(async () => {
    hosts = await lab.start(2);
    [host] = hosts;
    await host.install("iptables", "openssh-client");
    // Debian's own lists are large, and only these tests' repository is of interest.
    await onAll((each) => each.sh(": > /etc/apt/sources.list"));
    repository = new Repository(await new Signer().make());
  });
  after(() => lab.stop());

  async function newKeys(...names) {
    await host.sh(`for name in ${names.join(" ")}; do ssh-keygen -q -t ed25519 -N '' -C $name -f /root/$name; done`);
    return Promise.all(names.map((name) => host.sh(`cat /root/${name}.pub`)));
  }

  const keysOf = (user) => host.sh(`sed -n 's/^ssh-.* //p' /home/${user}/.ssh/authorized_keys || true`);

  test("a user who is dropped from a profile loses the keys that oakum added, and revoked ones stay revoked", async () => {
    const [own, leaked, added] = await newKeys("own", "leaked", "added");
    await onAll((each) =>
      each.sh(`useradd -m ada; su ada -c 'mkdir ~/.ssh; printf "%s\\n" "${own}" "${leaked}" > ~/.ssh/authorized_keys'`),
    );
    await lab.convergeProfile({ users: { ada: { sshKeys: [own, added] }, bob: { sshKeys: [added] } } });
    assert.equal(await keysOf("ada"), "own\nadded");
    assert.equal(await keysOf("bob"), "added");
    assert.equal(await host.sh("cat /home/ada/.ssh/authorized_keys.before-oakum.*"), `${own}\n${leaked}`);

    await lab.convergeProfile({});
    assert.equal(await keysOf("ada"), "own");
    assert.equal(await keysOf("bob"), "");
    assert.equal(await host.sh("id -un bob"), "bob");
  });

  test("new keys and a removed user go to one host first, and a user with a process is locked out of all hosts", async () => {
    const [key] = await newKeys("eve");
    await convergeHostByHost({ users: { eve: { sshKeys: [key] }, max: {} } }, /^authorise user eve/);
    await convergeHostByHost({ users: { eve: { sshKeys: [key] }, max: { state: "absent" } } }, /^remove user max/);

    await onAll((each) => each.sh("systemd-run --unit=busy --uid=eve sleep 600"));
    await lab.applyProfile({ users: { eve: { state: "absent" } } });
    for (const each of hosts) {
      await lab.waitForState(each, /user eve: it is locked/);
      assert.equal(await each.sh("ls /home/eve/.ssh"), "");
    }
    await onAll((each) => each.sh("systemctl stop busy"));
    await lab.convergeProfile({});
  });

  test("a firewall edit and its removal go to one host first, while members are followed at once", async () => {
    const clients = { ports: [8080], fromSelector: { matchLabels: { role: "client" } } };
    await convergeHostByHost({ firewall: { allow: { clients } } }, /^allow firewall clients/);

    // A host that fails stops the staged change, so the other one waits with its old rules.
    await onAll((each) => each.sh("mkdir -p /srv/folder"));
    await lab.applyProfile({
      firewall: { allow: { clients, more: { ports: [81] } } },
      files: { "/srv/folder": { content: "" } },
    });
    const waiting = await eventually(async () => {
      assert.match(await lab.stdout(["get", "disruptionbudgets"]), /Stopped/);
      const { permits } = (await lab.get("disruptionbudget", "shop")).spec;
      return hosts.find(({ name }) => !permits[name]);
    });
    const other = hosts.find((each) => each !== waiting);
    await lab.ok(["host", "label", other.name, "role=client"]);
    await eventually(async () => assert.ok((await listOwnTable(waiting)).includes(other.address)));
    assert.doesNotMatch(await listOwnTable(waiting), /"more"/);

    await lab.convergeProfile({ firewall: { allow: { clients } } });
    await convergeHostByHost(noFirewall, /^remove firewall/);
    assert.equal(await listOwnTable(), "");
  });

  test("deleting a profile shows what hosts will do, and their firewall stays until it is declared absent", async () => {
    const [key] = await newKeys("ops");
    await lab.convergeProfile({});
    const base = { selector: {}, firewall: { allow: { web: { ports: [80] } } }, users: { ops: { sshKeys: [key] } } };
    await lab.convergeProfile({ ...base, selector: { matchLabels: { "oakum/cluster": "shop" } } }, "base");
    const rules = await listOwnTable();

    const { stderr } = await lab.ok(["delete", "hostprofile", "base", "--yes"]);
    assert.match(stderr, /revoke +user ops +the SSH keys that oakum added; none is left/);
    assert.match(stderr, /no profile declares a firewall any more, so its last rules stay/);
    await lab.waitForWarning(host, /its last rules stay; to remove them, declare firewall: \{state: absent\}/);
    assert.deepEqual(await listOwnTable(), rules);
    assert.equal(await probe(host, 81), "dropped");

    await host.sh("nft flush ruleset; systemctl reload oakum-agent");
    await eventually(async () => assert.equal(await listOwnTable(), rules));
    await lab.convergeProfile(noFirewall);
    assert.equal(await listOwnTable(), "");
    assert.equal(await probe(host, 81), "refused");
  });

  test("rules that would close the ports of oakum's own server are refused", async (t) => {
    const title = readFileSync(`/proc/${lab.server.pid}/cmdline`, "utf8").split("\0")[0];
    const server = `process.title = ${JSON.stringify(title)}; net.createServer((s) => s.destroy()).listen(7443)`;
    await host.run(["systemd-run", "--unit=server", "/usr/lib/oakum-agent/node", "-e", server]);
    t.after(() => host.sh("systemctl stop server"));
    await eventually(async () => assert.equal(await probe(host, 7443), "open"));

    await lab.applyProfile({ firewall: {} });
    await lab.waitForState(
      host,
      /would close port 7443, on which oakum's server listens, to all other hosts and clients/,
    );
    assert.equal(await probe(host, 7443), "open");

    await lab.convergeProfile({ firewall: { allow: { oakum: { ports: [7443], fromCluster: true } } } });
    assert.equal(await hosts[1].reaches(host.address, 7443), true);
    assert.equal(await probe(host, 7443), "dropped");
    await lab.convergeProfile(noFirewall);
  });

  test("a port that Docker publishes is not listed as closed, and causes a warning while no rule allows it", async (t) => {
    // This is what Docker sets up for `-p 8080:80` and `-p 127.0.0.1:8081:80`: a namespace, two rules and a listener.
    await host.sh(`ip netns add box; ip link add docker0 type veth peer name eth0 netns box
      ip address add 172.17.0.1/24 dev docker0; ip link set docker0 up; sysctl -qw net.ipv4.ip_forward=1
      ip -n box address add 172.17.0.2/24 dev eth0; ip -n box link set eth0 up; ip -n box route add default via 172.17.0.1
      systemd-run --unit=box nsenter --net=/run/netns/box /usr/lib/oakum-agent/node -e 'net.createServer((s) => s.destroy()).listen(80)'
      iptables -t nat -N DOCKER; iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
      iptables -t nat -A DOCKER ! -i docker0 -p tcp --dport 8080 -j DNAT --to-destination 172.17.0.2:80
      iptables -t nat -A DOCKER -d 127.0.0.1 ! -i docker0 -p tcp --dport 8081 -j DNAT --to-destination 172.17.0.2:80
      ln -s /bin/true /usr/sbin/dockerd`);
    await host.listenOn(8080);
    t.after(() => host.sh("systemctl stop box listen-8080; rm /usr/sbin/dockerd"));
    await eventually(async () => assert.equal(await probe(host, 8080), "open"));

    const stillOpen = /does not filter what containers publish, so anyone can reach tcp\/8080; /;
    const { lines, warnings } = await planned({ firewall: {} });
    assert.deepEqual(lines, ["close *: all other incoming traffic, but for the ports that containers publish"]);
    assert.match(warnings, stillOpen);

    await lab.convergeProfile({ firewall: {} });
    assert.equal(await probe(host, 8080), "open");
    assert.equal(await probe(host, 8082), "dropped");
    await lab.waitForWarning(host, stillOpen);

    await lab.convergeProfile({ firewall: { allow: { web: { ports: [8080] } } } });
    assert.deepEqual((await lab.statusOf(host)).warnings, []);
    await lab.convergeProfile(noFirewall);
  });

  test("a pin does not downgrade what oakum has not installed, unless it is allowed to", async () => {
    for (const version of ["15-1", "16-1"]) await repository.add("database", version);
    repositories = await repository.publish(hosts);
    await lab.convergeProfile({ repositories });
    await onAll((each) => each.install("database"));

    await lab.applyProfile({ repositories, packages: { database: { version: "15" } } });
    await lab.waitForState(host, /package database: 16-1 is newer than 15; set allowDowngrade/, 20_000);
    assert.deepEqual(await onAll((each) => each.versionOf("database")), ["16-1", "16-1"]);
    await lab.convergeProfile({ repositories, packages: { database: { version: "15", allowDowngrade: true } } });
    assert.equal(await host.versionOf("database"), "15-1");
  });

  /**
   * Returns the files of a library's package. Its script copies one of the host's libraries, so that it really loads.
   */
  function libraryFiles(name) {
    const path = `/usr/lib/${name}.so.1`;
    const postinst = `#!/bin/sh\ncp /usr/lib/*/libz.so.1 ${path}.new && mv ${path}.new ${path}\n`;
    return { "/DEBIAN/postinst": postinst };
  }

  /** Installs a library's package on every host, and starts these services with the library loaded. */
  async function startServicesUsing(name, units) {
    for (const each of hosts) {
      await each.install(name);
      for (const unit of units) {
        const text = `[Service]\nEnvironment=LD_PRELOAD=/usr/lib/${name}.so.1\nExecStart=sleep infinity\n`;
        await each.put(`/etc/systemd/system/${unit}.service`, text);
      }
      await each.sh(`systemctl daemon-reload; systemctl start ${units.join(" ")}`);
    }
  }

  const usesOldLibrary = async (unit, target = host) =>
    (await target.sh(`cat /proc/$(systemctl show --value -p MainPID ${unit})/maps`)).includes("(deleted)");

  test("an install that upgrades a library goes to one host first, even if the host's lists do not show that yet", async () => {
    await repository.add("libshared", "1-1", { files: libraryFiles("libshared") });
    repositories = await repository.publish(hosts);
    await lab.convergeProfile({ repositories });
    await startServicesUsing("libshared", ["user-of-shared"]);

    await repository.add("libshared", "2-1", { files: libraryFiles("libshared") });
    await repository.add("newcomer", "1-1", { control: "Depends: libshared (>= 2)\n" });
    await repository.publish(hosts);
    await host.sh("apt-get update -qq");
    await onAll((each) => each.sh("systemctl restart oakum-agent"));
    await lab.convergeProfile({ repositories });
    const spec = { repositories, packages: { newcomer: {} } };
    await eventually(async () =>
      assert.deepEqual((await planned(spec)).lines, ["install newcomer: it also upgrades libshared"]),
    );
    await convergeHostByHost(spec, /^install package newcomer/);
    assert.deepEqual(await onAll((each) => usesOldLibrary("user-of-shared", each)), [false, false]);
  });

  test("a security update restarts the services that use its library, one host at a time, except exempt ones", async () => {
    await repository.add("libsecure", "1-1", { files: libraryFiles("libsecure") });
    repositories = await repository.publish(hosts);
    await lab.convergeProfile({ repositories });
    await startServicesUsing("libsecure", ["shop", "ledger", "lxc-guest"]);
    const journaldInvocationId = () => host.sh("systemctl show --value -p InvocationID systemd-journald");
    const journaldBefore = await journaldInvocationId();

    await repository.add("libsecure", "1-2", { files: libraryFiles("libsecure"), suite: "stable-security" });
    repositories = await repository.publish(hosts);
    await convergeHostByHost({ repositories, updates: { neverRestart: ["led*"] } }, /^restart service shop/);
    assert.equal(await usesOldLibrary("shop"), false);
    assert.equal(await usesOldLibrary("ledger"), true);
    assert.equal(await usesOldLibrary("lxc-guest"), true);
    assert.equal(await journaldInvocationId(), journaldBefore);
    await lab.waitForWarning(
      host,
      /an update needs a reboot.*\nthese services use replaced files until they restart: ledger, lxc-guest/,
    );

    await host.sh("systemctl restart ledger lxc-guest; systemctl reload oakum-agent");
    await eventually(async () => assert.deepEqual((await lab.statusOf(host)).warnings, []));
  });
});
