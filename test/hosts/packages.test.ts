// The agent against real apt and dpkg.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { eventually } from "../support/eventually.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Repository, Signer, serviceFiles } from "../support/repository.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { gatewayOf, runAgentPass } from "./agent.js";

const DAY_MS = 86_400_000;
const HOUR_MS = 3_600_000;

/** Resolves to a repository with the packages that most of these tests use. */
async function buildRepository() {
  const repository = new Repository(await new Signer().make());
  for (const name of ["one", "two", "three", "proxied"]) await repository.add(name, "1.0-1");

  for (const version of ["1.0-1", "2.0-1"]) {
    await repository.add("held", version);
    await repository.add("containerd", version, { files: serviceFiles("containerd") });
    await repository.add("kubelet", version, { files: serviceFiles("kubelet") });
    // Each version of `tool` accepts only a config file that was written for it.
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

  const hangs = "#!/bin/sh\ntouch /run/slow-began\nwhile [ ! -e /run/slow-may-end ]; do sleep 0.1; done\n";
  await repository.add("slow", "1.0-1", { files: { "/DEBIAN/postinst": hangs } });
  await repository.add("needs-slow", "1.0-1", { control: "Depends: slow\n" });
  const fails = "#!/bin/sh\necho out of cheese >&2\nexit 1\n";
  await repository.add("broken", "1.0-1", { files: { "/DEBIAN/preinst": fails } });
  return repository;
}

/**
 * Starts an HTTP proxy that answers every request from `folder`. `requests` gets each URL, with the login it came
 * with.
 */
async function startProxy(folder, address) {
  const requests = [];
  const server = createServer((request, response) => {
    const encodedLogin = request.headers["proxy-authorization"]?.slice("Basic ".length) ?? "";
    requests.push(`${request.url} ${atob(encodedLogin)}`);
    try {
      response.end(readFileSync(join(folder, new URL(request.url).pathname)));
    } catch {
      response.writeHead(404).end();
    }
  });
  server.on("connect", (request, socket) => {
    requests.push(request.url);
    socket.destroy();
  });
  await once(server.listen(0, address), "listening");
  return { requests, port: server.address().port, stop: () => server.close().closeAllConnections() };
}

/** Returns an update window of two hours that starts so many hours from now, in a zone with an odd offset. */
function windowIn(hours) {
  const timeZone = "Asia/Kolkata";
  const time = new Date(Date.now() + hours * HOUR_MS).toLocaleTimeString("en-GB", { timeZone });
  return { start: time.slice(0, "HH:MM".length), duration: "2h", timeZone };
}

describe("packages on real hosts", await withRealHosts("gpg", "gnupg"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let repository;
  let repositories;
  let hosts;
  let firstHost;

  const converge = (spec) => lab.convergeProfile({ repositories, ...spec });
  const apply = (spec) => lab.applyProfile({ repositories, ...spec });
  const onAll = (work) => Promise.all(hosts.map(work));

  before(async () => {
    hosts = await lab.start(2);
    [firstHost] = hosts;
    repository = await buildRepository();
    repositories = await repository.publish(hosts);
    // Debian's own lists are large, and only these tests' repository is of interest.
    await onAll((host) => host.sh(": > /etc/apt/sources.list"));
    await converge({});
  });
  after(() => lab.stop());

  for (const [lock, name] of [
    ["/var/lib/dpkg/lock-frontend", "one"],
    ["/var/lib/apt/lists/lock", "two"],
  ]) {
    test(`another program's lock on ${lock} is named and waited for, while firewall rules are still applied`, async () => {
      // The holder takes a POSIX lock, as apt does. A lock of flock(1) would not conflict with apt's.
      const holder = `open F, ">>", "${lock}"; fcntl(F, 7, my $l = pack("ssx4qqix4", 1, 0, 0, 0, 0)) or die; sleep 600`;
      await firstHost.run(["systemd-run", "--collect", "--unit=holder", "perl", "-e", holder]);
      await firstHost.sh("systemctl restart oakum-agent");
      const pid = await firstHost.sh("systemctl show --value -p MainPID holder");
      const spec = { packages: { [name]: {} }, firewall: { allow: { [name]: { ports: [81] } } } };
      await apply(spec);
      await lab.waitForState(
        firstHost,
        new RegExp(`^Waiting: package ${name}: waiting for the package lock, which process ${pid} \\(perl\\) holds`),
      );
      await eventually(async () =>
        assert.match(await firstHost.sh("nft list table inet oakum"), new RegExp(`comment "${name}"`)),
      );

      // The agent tries again, and must neither delete the lock nor end its holder.
      await runAgentPass(firstHost);
      assert.equal(await firstHost.sh(`test -e ${lock}; systemctl is-active holder`), "active");

      await firstHost.sh("systemctl stop holder");
      await converge(spec);
      assert.equal(await firstHost.versionOf(name), "1.0-1");
    });
  }

  test("oakum moves its own hold, and reports an administrator's", async () => {
    await converge({ packages: { held: { version: "1.0" } } });
    await converge({ packages: { held: { version: "2.0" } } });
    assert.equal(await firstHost.versionOf("held"), "2.0-1");
    assert.equal(await firstHost.sh("apt-mark showhold"), "held");
    await converge({ packages: { held: {} } });
    assert.equal(await firstHost.sh("apt-mark showhold"), "");

    await onAll((host) => host.sh("apt-mark hold held"));
    await apply({ packages: { held: { version: "1.0" } } });
    await lab.waitForState(firstHost, /^Failing: package held: an administrator holds it at 2.0-1/);

    await converge({});
    assert.equal(await firstHost.versionOf("held"), "2.0-1");
    assert.equal(await firstHost.sh("apt-mark showhold"), "held");
  });

  test("a managed conffile is kept through an upgrade, and the new program must accept it before a restart", async () => {
    const spec = (version, content) => ({
      packages: { tool: { version, restart: ["tool"] } },
      files: { "/etc/tool.conf": { content, check: ["tool-check", "{}"], restart: ["tool"] } },
      services: { tool: {} },
    });

    await converge(spec("1.0", "for 1.0-1\n"));
    const pids = () => onAll((host) => host.sh("systemctl show --value -p MainPID tool"));
    const earlier = await pids();

    await apply(spec("2.0", "for 1.0-1\n"));
    const trialHost = await lab.waitForStateOnOneHost(
      /^Failing: file \/etc\/tool.conf: .*version 2.0-1 cannot read \/etc\/tool.conf/,
    );
    assert.deepEqual((await onAll((host) => host.versionOf("tool"))).sort(), ["1.0-1", "2.0-1"]);
    assert.equal(await trialHost.sh("cat /etc/tool.conf"), "for 1.0-1");
    assert.deepEqual(await pids(), earlier);
    assert.deepEqual((await lab.statusOf(trialHost)).packages.tool, {
      wanted: "2.0",
      installed: "2.0-1",
      running: "1.0-1",
    });

    await converge(spec("2.0", "for 2.0-1\n"));
    assert.deepEqual((await lab.statusOf(firstHost)).packages.tool, {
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
      assert.equal(await firstHost.versionOf("kubectl"), installed);
    }
    assert.deepEqual((await lab.statusOf(firstHost)).software, {
      kubectl: { desired: "2.10", observed: "2.10-1", matches: true },
    });

    const exported = await lab.stdout(["get", "hostprofile", "web", "-o", "yaml"]);
    assert.deepEqual(await lab.plan(exported), []);

    await apply({ packages: { kubectl: { version: "1.34.2" } } });
    await lab.waitForStateOnOneHost(
      /version 1.34.2 is not in this host's repositories; they have 2.10-1, 2.1-1, 1.34.10-1.1/,
    );
  });

  test("drift of the runtime is reported, and undone only by policy and one host at a time", async () => {
    const software = (more) => ({
      software: { containerRuntime: { version: "1.0", ...more }, kubelet: { version: "1.0" } },
    });

    await converge(software());
    assert.equal(await firstHost.sh("systemctl is-active containerd; systemctl is-enabled kubelet"), "active\nenabled");

    await onAll((host) => host.sh("apt-get install -qqy --allow-change-held-packages containerd=2.0-1"));
    for (const host of hosts) {
      await lab.waitForState(host, /package containerd: 2.0-1 is newer than 1.0; set allowDowngrade/);
    }

    const { packages, software: slots } = await lab.statusOf(firstHost);
    assert.deepEqual(packages.containerd, { wanted: "1.0", installed: "2.0-1", running: "1.0-1" });
    assert.equal(slots.containerRuntime.matches, false);
    assert.equal(slots.kubelet.matches, true);

    await converge(software({ allowDowngrade: true }));
    // Repairing drift needs a new permit, even though this state has had one before.
    const eventCount = (await lab.events("host")).length;
    for (const host of hosts) await lab.ok(["host", "hold", host.name, "--reason", "staging"]);
    await onAll((host) => host.sh("apt-get install -qqy --allow-change-held-packages containerd=2.0-1"));
    await onAll((host) => lab.ok(["host", "unhold", host.name]));
    await eventually(async () => {
      const events = (await lab.events("host")).slice(eventCount);
      const history = events
        .filter(({ reason, message }) => reason === "Permitted" || /^(install|restart) /.test(message))
        .map(
          ({ subject, reason, message }) =>
            `${subject.name} ${reason === "Permitted" ? "permit" : message.split(" ")[0]}`,
        );
      const hostsInOrder = history[0]?.startsWith(firstHost.name) ? hosts : hosts.toReversed();
      const expected = hostsInOrder.flatMap(({ name }) => [`${name} permit`, `${name} install`, `${name} restart`]);
      assert.deepEqual(history, expected);
    }, 60_000);
    assert.deepEqual(await onAll((host) => host.versionOf("containerd")), ["1.0-1", "1.0-1"]);
  });

  test("an expired key is named with its fingerprint and date, and an extended one is accepted", async () => {
    const signer = await new Signer().make("10d");
    const agedRepository = new Repository(signer);
    await agedRepository.add("aged", "1.0-1");
    const spec = async () => ({
      repositories: { ...repositories, ...(await agedRepository.publish(hosts, "aged")) },
      packages: { aged: {} },
    });

    await apply(await spec());
    // The signer dates its keys a month back, so a key for ten days has expired twenty days ago.
    const expiryMonth = new Date(Date.now() - 60_000 - 20 * DAY_MS).toISOString().slice(0, 7);
    await lab.waitForState(
      firstHost,
      new RegExp(`repository aged-stable: its key ${signer.fingerprint} expired on ${expiryMonth}`),
    );
    assert.equal(await firstHost.versionOf("aged"), undefined);

    await signer.extend("10d");
    await converge(await spec());
    assert.equal(await firstHost.versionOf("aged"), "1.0-1");
    await lab.waitForWarning(firstHost, new RegExp(`repository aged-stable: its key ${signer.fingerprint} expires on`));
    await converge({});
    assert.equal(await firstHost.sh("ls /etc/apt/sources.list.d /etc/apt/keyrings | grep -c aged || true"), "0");
  });

  test("a repository signed by another key installs nothing", async () => {
    const signed = new Repository(await new Signer().make());
    await signed.add("forged", "1.0-1");
    const { "forged-stable": source } = await signed.publish(hosts, "forged");
    const forged = { ...source, key: repositories["test-stable"].key };
    await apply({ repositories: { ...repositories, forged }, packages: { forged: {} } });
    await lab.waitForState(firstHost, /^Failing: repository forged: .*(NO_PUBKEY|Missing key)/);
    assert.equal(await firstHost.versionOf("forged"), undefined);
    await converge({});
  });

  test("a package that hangs delays neither the firewall nor the hub, and a killed agent finishes it", async () => {
    const packages = { "needs-slow": {} };
    await apply({ packages });
    await eventually(() => onAll((host) => host.sh("test -e /run/slow-began")));
    const spec = { packages, firewall: { allow: { late: { ports: [82] } } } };
    await apply(spec);
    // The rule goes to one host first, and no further until that host has finished.
    const hasRule = async (host) => {
      assert.equal(await probe(host, 83), "dropped");
      assert.equal(await probe(host, 82), "refused");
      return host;
    };

    const hostWithRule = await eventually(() => Promise.any(hosts.map(hasRule)));
    assert.match(await lab.stdout(["logs", hostWithRule.name, "--unit", "oakum-agent"]), /"area":"firewall"/);

    await firstHost.sh("systemctl kill --signal=KILL oakum-agent");
    assert.match(await firstHost.sh("dpkg-query --list slow"), /^iF/m);
    await onAll((host) => host.sh("touch /run/slow-may-end"));
    await converge(spec);
    assert.equal(await firstHost.versionOf("slow"), "1.0-1");
    assert.equal(await firstHost.versionOf("needs-slow"), "1.0-1");
    assert.equal(await firstHost.sh("dpkg --audit"), "");
  });

  test("a package that fails is reported with its script's output, and the others are installed", async () => {
    await apply({ packages: { broken: {}, three: {} }, files: { "/srv/after": { content: "yes" } } });
    await lab.waitForState(firstHost, /^Failing: package broken: .*out of cheese/);
    assert.equal(await firstHost.versionOf("three"), "1.0-1");
    assert.equal(await firstHost.sh("cat /srv/after"), "yes");
    await converge({ firewall: { state: "absent" } });
  });

  test("the project's proxy carries downloads and reaches the runtime, and its password shows nowhere", async (t) => {
    const gateway = gatewayOf(firstHost);
    const { requests, port, stop } = await startProxy(repository.folder, gateway);
    t.after(stop);
    const url = `http://oakum@${gateway}:${port}`;
    const project = (noProxy) =>
      resource("Project", "default", { proxy: { url, noProxy, password: { name: "proxy", key: "password" } } });
    const spec = {
      repositories: { far: { ...repositories["test-stable"], url: "http://packages.invalid" } },
      packages: { proxied: {} },
      software: { containerRuntime: { version: "1.0" } },
    };

    // Downloads go through the proxy, with its login.
    await lab.converge(
      documents(project([]), resource("Secret", "proxy", { data: { password: "planted %&@" } }), profile(spec)),
    );
    assert.equal(await firstHost.versionOf("proxied"), "1.0-1");
    assert.ok(requests.includes("http://packages.invalid/proxied_1.0-1.deb oakum:planted %&@"), requests.join("\n"));
    assert.deepEqual(
      requests.filter((line) => !line.startsWith("http://packages.invalid/")),
      [],
    );

    // The container runtime gets the proxy, and a change of the exclusions restarts it.
    const environment = (host) =>
      host.sh("tr '\\0' '\\n' < /proc/$(systemctl show --value -p MainPID containerd)/environ");
    assert.deepEqual((await lab.plan(project([".example.com"]))).filter(({ disruptive }) => disruptive).length, 2);

    await lab.converge(project([".example.com"]));
    for (const host of hosts) {
      const noProxyList = `localhost,127.0.0.1,::1,oakum.internal,.svc,.cluster.local,${host.name},${host.address},.example.com`;
      await eventually(async () => {
        const lines = (await environment(host)).split("\n");
        for (const line of [
          `no_proxy=${noProxyList}`,
          `NO_PROXY=${noProxyList}`,
          `HTTPS_PROXY=${url.replace("@", ":planted%20%25%26%40@")}`,
        ]) {
          assert.ok(lines.includes(line), line);
        }
      });
    }

    // An ordinary user of the host cannot read the password.
    const asNobody = "setpriv --reuid=65534 --clear-groups";
    const seenByAnyUser = await firstHost.sh(`${asNobody} systemctl show containerd
      ${asNobody} sh -c 'cat /etc/systemd/system/containerd.service.d/* 2>&1 || true'`);
    assert.match(seenByAnyUser, /^ExecStart=/m);
    assert.doesNotMatch(seenByAnyUser, /planted/);

    // Release 0.1 wrote the values into the drop-in. They move out of it with no restart.
    const invocationId = () => firstHost.sh("systemctl show --value -p InvocationID containerd");
    const earlierInvocationId = await invocationId();
    await firstHost.sh(`systemctl stop oakum-agent; cd /etc/systemd/system/containerd.service.d
      { echo '[Service]'; sed -n 's/%/%%/g; s/^\\([A-Za-z_]*\\)="/Environment="\\1=/p' oakum-proxy.env; } > oakum-proxy.conf
      rm oakum-proxy.env; systemctl daemon-reload; systemctl show containerd | grep -c planted
      systemctl start oakum-agent`);
    await eventually(async () => assert.doesNotMatch(await firstHost.sh("systemctl show containerd"), /planted/));

    await lab.converge(project([".example.com"]));
    assert.deepEqual(await invocationId(), earlierInvocationId);
    assert.deepEqual((await lab.statusOf(firstHost)).pending, []);

    // The password appears in no resource, event or log.
    assert.match((await lab.run(["delete", "secret", "proxy", "--yes"])).stderr, /it is used by Project default/);
    const shown = [await lab.list("hosts"), await lab.list("projects"), await lab.json(["events"]), lab.server.output];
    assert.doesNotMatch(JSON.stringify(shown) + (await firstHost.sh("journalctl -u oakum-agent")), /planted/);

    // Without the proxy, the runtime loses its variables again.
    await lab.converge(
      documents(resource("Project", "default", {}), profile({ repositories, software: spec.software })),
    );
    assert.doesNotMatch(await environment(firstHost), /proxy/i);
  });

  test("updates take security fixes in their window, leave exclusions and pins, and reboot one host at a time", async () => {
    const names = ["fixed", "featured", "excluded", "pinned", "linux-image-test"];
    for (const name of names) await repository.add(name, "1.0-1");
    await repository.publish(hosts);
    await onAll((host) => host.install(...names));
    for (const name of names) {
      await repository.add(name, "1.1-1", { suite: name === "featured" ? "stable" : "stable-security" });
    }
    await repository.add("fixed", "2.0-1");
    repositories = await repository.publish(hosts);

    const spec = (updates) => ({
      packages: { pinned: { version: "1.0" } },
      updates: { exclude: ["excl*"], ...updates },
    });

    const versions = (host) => Promise.all(names.map(host.versionOf));

    // Nothing is updated outside the window.
    await converge(spec({ window: windowIn(3) }));
    assert.deepEqual(
      await versions(firstHost),
      names.map(() => "1.0-1"),
    );

    // Inside the window, only security fixes are installed, and no host reboots unasked.
    const inits = await onAll((host) => host.init());
    await converge(spec({ window: windowIn(-1) }));
    for (const host of hosts) assert.deepEqual(await versions(host), ["1.1-1", "1.0-1", "1.0-1", "1.0-1", "1.1-1"]);
    await lab.waitForWarning(firstHost, /an update needs a reboot; updates.reboot is not set/);
    assert.deepEqual(await onAll((host) => host.init()), inits);

    // systemd may end the agent before it learns that the reboot was accepted. On this host it always does.
    const systemctl = '#!/bin/sh\n/usr/bin/systemctl "$@" || exit\n[ "$2" != reboot ] || kill -KILL $PPID\n';
    await firstHost.put("/usr/local/sbin/systemctl", systemctl);
    await firstHost.sh("chmod +x /usr/local/sbin/systemctl");

    const eventCount = (await lab.events("host")).length;
    await converge(spec({ window: windowIn(-1), reboot: true }));
    for (const [index, host] of hosts.entries()) await host.booted(inits[index]);
    const history = (await lab.events("host"))
      .slice(eventCount)
      .filter(({ reason, message }) => reason === "Permitted" || message.startsWith("reboot"));
    assert.deepEqual(
      history.map(({ subject }) => subject.name),
      [history[0], history[0], history[2], history[2]].map(({ subject }) => subject.name),
    );
    assert.deepEqual((await lab.statusOf(firstHost)).warnings, []);

    // With the scope `all`, other updates are installed too.
    await firstHost.sh("apt-mark hold tool kubectl kubelet containerd");
    await converge(spec({ scope: "all" }));
    assert.deepEqual(await versions(firstHost), ["2.0-1", "1.1-1", "1.0-1", "1.0-1", "1.1-1"]);
  });
});
