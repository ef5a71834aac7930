// The agent against real apt and dpkg. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/basics.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Repository, Signer, serviceFiles } from "../support/repository.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("packages on real hosts", await withRealHosts("gpg", "gnupg"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let repository;
  let repositories;
  let hosts;
  let first;
  const settle = (spec) => lab.convergeProfile({ repositories, ...spec });
  const declare = (spec) => lab.applyProfile({ repositories, ...spec });
  const onAll = (work) => Promise.all(hosts.map(work));

  before(async () => {
    hosts = await lab.start(2);
    [first] = hosts;
    repository = new Repository(await new Signer().make());
    for (const name of ["one", "two", "three", "proxied"]) await repository.add(name, "1.0-1");
    for (const version of ["1.0-1", "2.0-1"]) {
      await repository.add("held", version);
      await repository.add("containerd", version, { files: serviceFiles("containerd") });
      await repository.add("kubelet", version, { files: serviceFiles("kubelet") });
      const check = `#!/bin/sh\ngrep -q "for ${version}" "$1" || { echo "version ${version} cannot read $1" >&2; exit 1; }\n`;
      const files = {
        "/etc/tool.conf": `packaged ${version}\n`,
        "/usr/bin/tool-check": check,
        ...serviceFiles("tool"),
      };
      await repository.add("tool", version, { files });
    }
    for (const version of ["1.34.3-2.1", "1.34.1-1.1", "1.34.1-1.2", "1.34.10-1.1", "2.1-1", "2.10-1"]) {
      await repository.add("kubectl", version);
    }
    const postinst = "#!/bin/sh\ntouch /run/slow-began\nwhile [ ! -e /run/slow-may-end ]; do sleep 0.1; done\n";
    await repository.add("slow", "1.0-1", { files: { "/DEBIAN/postinst": postinst } });
    await repository.add("needs-slow", "1.0-1", { control: "Depends: slow\n" });
    await repository.add("broken", "1.0-1", {
      files: { "/DEBIAN/preinst": "#!/bin/sh\necho out of cheese >&2\nexit 1\n" },
    });
    repositories = await repository.publish(hosts);
    // Debian's own lists are large, and only these tests' repository is of interest.
    await onAll((host) => host.sh(": > /etc/apt/sources.list"));
    await settle({});
  });
  after(() => lab.stop());

  for (const [lock, name] of [
    ["/var/lib/dpkg/lock-frontend", "one"],
    ["/var/lib/apt/lists/lock", "two"],
  ]) {
    test(`another program's lock on ${lock} is named and waited for, while the firewall goes on`, async () => {
      // A POSIX lock, as apt's own are: flock(1) would not conflict with them.
      const holder = `open F, ">>", "${lock}"; fcntl(F, 7, my $l = pack("ssx4qqix4", 1, 0, 0, 0, 0)) or die; sleep 600`;
      await first.run(["systemd-run", "--collect", "--unit=holder", "perl", "-e", holder]);
      await first.sh("systemctl restart oakum-agent");
      const pid = await first.sh("systemctl show --value -p MainPID holder");
      const spec = { packages: { [name]: {} }, firewall: { allow: { [name]: { ports: [81] } } } };
      await declare(spec);
      await lab.waitForState(
        first,
        new RegExp(`^Waiting: package ${name}: waiting for the package lock, which process ${pid} \\(perl\\) holds`),
      );
      await eventually(async () =>
        assert.match(await first.sh("nft list table inet oakum"), new RegExp(`comment "${name}"`)),
      );
      await sleep(3_000);
      assert.equal(await first.sh(`test -e ${lock}; systemctl is-active holder`), "active");
      await first.sh("systemctl stop holder");
      await settle(spec);
      assert.equal(await first.versionOf(name), "1.0-1");
    });
  }

  test("oakum moves its own hold, and reports an administrator's", async () => {
    await settle({ packages: { held: { version: "1.0" } } });
    await settle({ packages: { held: { version: "2.0" } } });
    assert.deepEqual([await first.versionOf("held"), await first.sh("apt-mark showhold")], ["2.0-1", "held"]);
    await settle({ packages: { held: {} } });
    assert.equal(await first.sh("apt-mark showhold"), "");

    await onAll((host) => host.sh("apt-mark hold held"));
    await declare({ packages: { held: { version: "1.0" } } });
    await lab.waitForState(first, /^Failing: package held: an administrator holds it at 2.0-1/);
    await settle({});
    assert.deepEqual([await first.versionOf("held"), await first.sh("apt-mark showhold")], ["2.0-1", "held"]);
  });

  test("a managed conffile is kept through an upgrade, and the new program must accept it before a restart", async () => {
    const spec = (version, content) => ({
      packages: { tool: { version, restart: ["tool"] } },
      files: { "/etc/tool.conf": { content, check: ["tool-check", "{}"], restart: ["tool"] } },
      services: { tool: {} },
    });
    await settle(spec("1.0", "for 1.0-1\n"));
    const pids = () => onAll((host) => host.sh("systemctl show --value -p MainPID tool"));
    const earlier = await pids();
    await declare(spec("2.0", "for 1.0-1\n"));
    const tried = await lab.waitForStateOnOneHost(
      /^Failing: file \/etc\/tool.conf: .*version 2.0-1 cannot read \/etc\/tool.conf/,
    );
    assert.deepEqual((await onAll((host) => host.versionOf("tool"))).sort(), ["1.0-1", "2.0-1"]);
    assert.deepEqual([await tried.sh("cat /etc/tool.conf"), await pids()], ["for 1.0-1", earlier]);
    assert.deepEqual((await lab.statusOf(tried)).packages.tool, {
      wanted: "2.0",
      installed: "2.0-1",
      running: "1.0-1",
    });

    await settle(spec("2.0", "for 2.0-1\n"));
    assert.deepEqual((await lab.statusOf(first)).packages.tool, {
      wanted: "2.0",
      installed: "2.0-1",
      running: "2.0-1",
    });
  });

  test("a version picks its own highest revision, never a longer number, and keeps a trailing zero", async () => {
    for (const [version, installed] of [
      ["1.34.1", "1.34.1-1.2"],
      ["v1.34.3", "1.34.3-2.1"],
      ["2.10", "2.10-1"],
    ]) {
      const unquoted = profile({ repositories, software: { kubectl: { version: "V" } } }).replace('"V"', version);
      await lab.converge(unquoted);
      assert.equal(await first.versionOf("kubectl"), installed);
    }
    assert.deepEqual((await lab.statusOf(first)).software, {
      kubectl: { desired: "2.10", observed: "2.10-1", matches: true },
    });
    const exported = (await lab.ok(["get", "hostprofile", "web", "-o", "yaml"])).stdout;
    assert.deepEqual(await lab.plan(exported), []);

    await declare({ packages: { kubectl: { version: "1.34.2" } } });
    await lab.waitForStateOnOneHost(
      /version 1.34.2 is not in this host's repositories; they have 2.10-1, 2.1-1, 1.34.10-1.1/,
    );
  });

  test("drift of the runtime is reported, and undone only by policy and one host at a time", async () => {
    const software = (more) => ({
      software: { containerRuntime: { version: "1.0", ...more }, kubelet: { version: "1.0" } },
    });
    await settle(software());
    assert.equal(await first.sh("systemctl is-active containerd; systemctl is-enabled kubelet"), "active\nenabled");
    await onAll((host) => host.sh("apt-get install -qqy --allow-change-held-packages containerd=2.0-1"));
    for (const host of hosts)
      await lab.waitForState(host, /package containerd: 2.0-1 is newer than 1.0; set allowDowngrade/);
    const { packages, software: slots } = await lab.statusOf(first);
    assert.deepEqual(packages.containerd, { wanted: "1.0", installed: "2.0-1", running: "1.0-1" });
    assert.deepEqual([slots.containerRuntime.matches, slots.kubelet.matches], [false, true]);

    await settle(software({ allowDowngrade: true }));
    // Even drift from a state that has had its permit takes a new one.
    const seen = (await lab.json(["events", "host"])).items.length;
    for (const host of hosts) await lab.ok(["host", "hold", host.name, "--reason", "staging"]);
    await onAll((host) => host.sh("apt-get install -qqy --allow-change-held-packages containerd=2.0-1"));
    await onAll((host) => lab.ok(["host", "unhold", host.name]));
    await eventually(async () => {
      const events = (await lab.json(["events", "host"])).items.slice(seen);
      const story = events
        .filter(({ reason, message }) => reason === "Permitted" || /^(install|restart) /.test(message))
        .map(
          ({ subject, reason, message }) =>
            `${subject.name} ${reason === "Permitted" ? "permit" : message.split(" ")[0]}`,
        );
      assert.deepEqual(
        story,
        (story[0]?.startsWith(first.name) ? hosts : hosts.toReversed()).flatMap(({ name }) => [
          `${name} permit`,
          `${name} install`,
          `${name} restart`,
        ]),
      );
    }, 60_000);
    assert.deepEqual(await onAll((host) => host.versionOf("containerd")), ["1.0-1", "1.0-1"]);
  });

  test("an expired key is named with its fingerprint and date, and an extended one is accepted", async () => {
    const signer = await new Signer().make("10d");
    const aged = new Repository(signer);
    await aged.add("aged", "1.0-1");
    const spec = async () => ({
      repositories: { ...repositories, ...(await aged.publish(hosts, "aged")) },
      packages: { aged: {} },
    });
    await declare(await spec());
    const day = new Date(Date.now() - 60_000 - 20 * 86_400_000).toISOString().slice(0, 7);
    await lab.waitForState(
      first,
      new RegExp(`repository aged-stable: its key ${signer.fingerprint} expired on ${day}`),
    );
    assert.equal(await first.versionOf("aged"), undefined);

    await signer.extend("10d");
    await settle(await spec());
    assert.equal(await first.versionOf("aged"), "1.0-1");
    await lab.waitForWarning(first, new RegExp(`repository aged-stable: its key ${signer.fingerprint} expires on`));
    await settle({});
    assert.equal(await first.sh("ls /etc/apt/sources.list.d /etc/apt/keyrings | grep -c aged || true"), "0");
  });

  test("a repository signed by another key installs nothing", async () => {
    const signed = new Repository(await new Signer().make());
    await signed.add("forged", "1.0-1");
    const { "forged-stable": source } = await signed.publish(hosts, "forged");
    const forged = { ...source, key: repositories["test-stable"].key };
    await declare({ repositories: { ...repositories, forged }, packages: { forged: {} } });
    await lab.waitForState(first, /^Failing: repository forged: .*(NO_PUBKEY|Missing key)/);
    assert.equal(await first.versionOf("forged"), undefined);
    await settle({});
  });

  test("a package that hangs delays neither the firewall nor the hub, and a killed agent finishes it", async () => {
    const packages = { "needs-slow": {} };
    await declare({ packages });
    await eventually(() => onAll((host) => host.sh("test -e /run/slow-began")));
    const spec = { packages, firewall: { allow: { late: { ports: [82] } } } };
    await declare(spec);
    // The rule goes to one host first, and no further until that host has finished.
    const hasRule = async (host) => {
      assert.deepEqual([await probe(host, 83), await probe(host, 82)], ["dropped", "refused"]);
      return host;
    };
    const ahead = await eventually(() => Promise.any(hosts.map(hasRule)));
    assert.match((await lab.ok(["logs", ahead.name, "--unit", "oakum-agent"])).stdout, /"area":"firewall"/);

    await first.sh("systemctl kill --signal=KILL oakum-agent");
    assert.match(await first.sh("dpkg-query --list slow"), /^iF/m);
    await onAll((host) => host.sh("touch /run/slow-may-end"));
    await settle(spec);
    assert.deepEqual(
      [await first.versionOf("slow"), await first.versionOf("needs-slow"), await first.sh("dpkg --audit")],
      ["1.0-1", "1.0-1", ""],
    );
  });

  test("a package that fails is named in its own words, and the others are installed", async () => {
    await declare({ packages: { broken: {}, three: {} }, files: { "/srv/after": { content: "yes" } } });
    await lab.waitForState(first, /^Failing: package broken: .*out of cheese/);
    assert.deepEqual([await first.versionOf("three"), await first.sh("cat /srv/after")], ["1.0-1", "yes"]);
    await settle({ firewall: { state: "absent" } });
  });

  test("the project's proxy carries downloads and reaches the runtime, and its password shows nowhere", async (t) => {
    const requests = [];
    const gateway = first.address.replace(/\d+$/, "1");
    const proxy = createServer((request, response) => {
      requests.push(`${request.url} ${atob(request.headers["proxy-authorization"]?.slice(6) ?? "")}`);
      try {
        response.end(readFileSync(join(repository.folder, new URL(request.url).pathname)));
      } catch {
        response.writeHead(404).end();
      }
    }).listen(0, gateway);
    proxy.on("connect", (request, socket) => requests.push(request.url) && socket.destroy());
    t.after(() => proxy.close().closeAllConnections());
    await once(proxy, "listening");
    const url = `http://oakum@${gateway}:${proxy.address().port}`;
    const project = (noProxy) =>
      resource("Project", "default", { proxy: { url, noProxy, password: { name: "proxy", key: "password" } } });
    const spec = {
      repositories: { far: { ...repositories["test-stable"], url: "http://packages.invalid" } },
      packages: { proxied: {} },
      software: { containerRuntime: { version: "1.0" } },
    };
    await lab.converge(
      documents(project([]), resource("Secret", "proxy", { data: { password: "planted %&@" } }), profile(spec)),
    );
    assert.equal(await first.versionOf("proxied"), "1.0-1");
    assert.ok(requests.includes("http://packages.invalid/proxied_1.0-1.deb oakum:planted %&@"), requests.join("\n"));
    assert.deepEqual(
      requests.filter((line) => !line.startsWith("http://packages.invalid/")),
      [],
    );

    const environment = (host) =>
      host.sh("tr '\\0' '\\n' < /proc/$(systemctl show --value -p MainPID containerd)/environ");
    assert.deepEqual((await lab.plan(project([".example.com"]))).filter(({ disruptive }) => disruptive).length, 2);
    await lab.converge(project([".example.com"]));
    for (const host of hosts) {
      const direct = `localhost,127.0.0.1,::1,oakum.internal,.svc,.cluster.local,${host.name},${host.address},.example.com`;
      await eventually(async () => {
        const lines = (await environment(host)).split("\n");
        for (const line of [
          `no_proxy=${direct}`,
          `NO_PROXY=${direct}`,
          `HTTPS_PROXY=${url.replace("@", ":planted%20%25%26%40@")}`,
        ]) {
          assert.ok(lines.includes(line), line);
        }
      });
    }
    const asNobody = "setpriv --reuid=65534 --clear-groups";
    const seenByAnyUser = await first.sh(`${asNobody} systemctl show containerd
      ${asNobody} sh -c 'cat /etc/systemd/system/containerd.service.d/* 2>&1 || true'`);
    assert.match(seenByAnyUser, /^ExecStart=/m);
    assert.doesNotMatch(seenByAnyUser, /planted/);

    // Release 0.1 wrote the values into the drop-in. They move out of it with no restart.
    const run = () => first.sh("systemctl show --value -p InvocationID containerd");
    const earlierRun = await run();
    await first.sh(`systemctl stop oakum-agent; cd /etc/systemd/system/containerd.service.d
      { echo '[Service]'; sed -n 's/%/%%/g; s/^\\([A-Za-z_]*\\)="/Environment="\\1=/p' oakum-proxy.env; } > oakum-proxy.conf
      rm oakum-proxy.env; systemctl daemon-reload; systemctl show containerd | grep -c planted
      systemctl start oakum-agent`);
    await eventually(async () => assert.doesNotMatch(await first.sh("systemctl show containerd"), /planted/));
    await lab.converge(project([".example.com"]));
    assert.deepEqual([await run(), (await lab.statusOf(first)).pending], [earlierRun, []]);

    assert.match((await lab.run(["delete", "secret", "proxy", "--yes"])).stderr, /it is used by Project default/);
    const shown = [await lab.list("hosts"), await lab.list("projects"), await lab.json(["events"]), lab.server.output];
    assert.doesNotMatch(JSON.stringify(shown) + (await first.sh("journalctl -u oakum-agent")), /planted/);

    await lab.converge(
      documents(resource("Project", "default", {}), profile({ repositories, software: spec.software })),
    );
    assert.doesNotMatch(await environment(first), /proxy/i);
  });

  test("updates take security fixes in their window, leave exclusions and pins, and reboot one host at a time", async () => {
    const names = ["fixed", "featured", "excluded", "pinned", "linux-image-test"];
    for (const name of names) await repository.add(name, "1.0-1");
    await repository.publish(hosts);
    await onAll((host) => host.install(...names));
    for (const name of names)
      await repository.add(name, "1.1-1", { suite: name === "featured" ? "stable" : "stable-security" });
    await repository.add("fixed", "2.0-1");
    repositories = await repository.publish(hosts);
    const windowIn = (hours) => {
      const start = new Date(Date.now() + hours * 3_600_000)
        .toLocaleTimeString("en-GB", { timeZone: "Asia/Kolkata" })
        .slice(0, 5);
      return { start, duration: "2h", timeZone: "Asia/Kolkata" };
    };
    const spec = (updates) => ({
      packages: { pinned: { version: "1.0" } },
      updates: { exclude: ["excl*"], ...updates },
    });
    const versions = (host) => Promise.all(names.map(host.versionOf));
    await settle(spec({ window: windowIn(3) }));
    assert.deepEqual(
      await versions(first),
      names.map(() => "1.0-1"),
    );

    const inits = await onAll((host) => host.init());
    await settle(spec({ window: windowIn(-1) }));
    for (const host of hosts) assert.deepEqual(await versions(host), ["1.1-1", "1.0-1", "1.0-1", "1.0-1", "1.1-1"]);
    await lab.waitForWarning(first, /an update needs a reboot; updates.reboot is not set/);
    assert.deepEqual(await onAll((host) => host.init()), inits);

    // systemd may end the agent before it learns that the reboot was accepted. On this host it always does.
    const systemctl = '#!/bin/sh\n/usr/bin/systemctl "$@" || exit\n[ "$2" != reboot ] || kill -KILL $PPID\n';
    await first.put("/usr/local/sbin/systemctl", systemctl);
    await first.sh("chmod +x /usr/local/sbin/systemctl");

    const seen = (await lab.json(["events", "host"])).items.length;
    await settle(spec({ window: windowIn(-1), reboot: true }));
    for (const [index, host] of hosts.entries()) await host.booted(inits[index]);
    const story = (await lab.json(["events", "host"])).items
      .slice(seen)
      .filter(({ reason, message }) => reason === "Permitted" || message.startsWith("reboot"));
    assert.deepEqual(
      story.map(({ subject }) => subject.name),
      [story[0], story[0], story[2], story[2]].map(({ subject }) => subject.name),
    );
    assert.deepEqual((await lab.statusOf(first)).warnings, []);

    await first.sh("apt-mark hold tool kubectl kubelet containerd");
    await settle(spec({ scope: "all" }));
    assert.deepEqual(await versions(first), ["2.0-1", "1.1-1", "1.0-1", "1.0-1", "1.1-1"]);
  });
});
