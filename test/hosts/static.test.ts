// The static provider, on hosts with a real sshd. `lab` only boots the hosts, and `oakum` is the installation under
// test.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { Store } from "../../libs/store/store.js";
import { StaticBackend } from "../../services/provisioner/providers/static/backend.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { pageOf, withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { assertConforms, python, startPythonProvider } from "../support/providers.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { addressBeside, gatewayOf } from "./agent.js";

/** Makes a key pair, and resolves to the path of its private key. */
async function newSshKey() {
  const path = join(scratch(), "key");
  await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path]);
  return path;
}

describe("hosts that a user already has", await withRealHosts("ssh", "openssh-client"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  const oakum = new Oakum();
  let hosts;
  let postgres;
  let store;
  let providerSpec;
  let clusterManifest;
  let hubAddress;
  let originalLogin;
  const ingressAddress = () => addressBeside(hosts[0], 250);
  const localPageOf = (host) => host.run(["curl", "--silent", "--fail", "http://localhost/"]);
  const hostNames = ["server-1", "server-2", "server-3"];
  const waitForWhy = (kind, name, pattern) => oakum.waitForOutput(["why", kind, name], pattern, 60_000);

  /** Resolves to the rows of `oakum provider pools`, with one space between columns. */
  async function pools() {
    const table = await oakum.stdout(["provider", "pools", "rack"]);
    const [_header, ...rows] = table.trim().split("\n");
    return rows.map((row) => row.split(/ +/).join(" "));
  }

  const describeAdminLogin = (host) =>
    host.sh("getent passwd admin; cd ~admin/.ssh; stat -c '%n %U %a' *; cat authorized_keys");
  const rackManifest = (more = {}) =>
    resource("Provider", "rack", { ...providerSpec, static: { ...providerSpec.static, ...more } });
  const unenrolledHosts = async () => (await oakum.get("provider", "rack")).status.unenrolledHosts ?? {};

  /** Resolves once the provisioner has seen the new list, which must name other hosts than the old one. */
  async function setListedHosts(listed) {
    await oakum.applyManifest(rackManifest({ hosts: listed }));
    await eventually(async () => assert.deepEqual(Object.keys(await unenrolledHosts()).sort(), Object.keys(listed)));
  }

  /** Turns the lab's hosts into a user's own: they have sshd and an `admin` with this key, and no agent runs. */
  async function prepareHosts(key) {
    hosts = await lab.start(3);
    await lab.converge(
      resource("HostProfile", "web", { packages: { "openssh-server": {}, sudo: {}, curl: {} } }),
      "10m",
    );
    for (const host of hosts) {
      await forgetAgent(host);
      await host.sh(`useradd --create-home admin; echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
        systemctl start ssh`);
      await host.put("/home/admin/.ssh/authorized_keys", readFileSync(`${key}.pub`, "utf8"));
      host.key = await host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub");
    }

    // The first host lacks even the agent's program, and has files of its own that the profile will replace.
    await hosts[0].sh(`rm -r /usr/bin/oakum /usr/lib{,exec}/oakum-agent /usr/lib/systemd/system/oakum-agent.service
      systemctl daemon-reload
      mkdir -p /var/www/html; echo mine >/var/www/html/index.html
      chown admin /var/www/html/index.html; chmod 664 /var/www/html/index.html
      ln -s /etc/hostname /srv/link; cp /bin/true /srv/binary`);
    originalLogin = await describeAdminLogin(hosts[0]);
  }

  async function startInstallation() {
    postgres = await startPostgres();
    const url = await postgres.newDatabase();
    await oakum.up(["--database-url", url, "--listen", `${gatewayOf(hosts[0])}:0`]);
    store = await Store.open(url);
    hubAddress = oakum.server.address;
  }

  /**
   * Points examples/bare-metal.yaml at these hosts, and makes its profile change the admin's login, some more
   * files, and one of each other thing that a release has to undo.
   */
  async function adaptExample(keys) {
    const example = readFileSync(packageFile("examples/bare-metal.yaml"), "utf8");
    const { items } = await oakum.json(["validate", "-f", "-"], example);
    providerSpec = items.find(({ kind }) => kind === "Provider").spec;
    for (const [index, name] of hostNames.entries()) {
      Object.assign(providerSpec.static.hosts[name], { address: hosts[index].address, hostKey: hosts[index].key });
    }

    const admin = { shell: "/bin/bash", sshKeys: keys.map((key) => readFileSync(`${key}.pub`, "utf8")) };
    const files = ["/srv/link", "/srv/binary"].map((path) => `    ${path}: {content: text}\n`);
    clusterManifest = documents(...example.split("\n---\n").slice(2));
    clusterManifest = edited(clusterManifest, "192.0.2.100", ingressAddress());
    clusterManifest = edited(clusterManifest, "  firewall:\n", `  users: ${JSON.stringify({ admin })}\n  firewall:\n`);
    clusterManifest = edited(clusterManifest, "  files:\n", `$&${files.join("")}`);

    const theirFiles = '    /etc/issue: {mode: "0600"}\n    /etc/hosts: {blocks: {mine: "192.0.2.9 mine"}}\n';
    const more = {
      groups: { lent: {} },
      directories: { "/srv/made": {}, "/srv/made/data": {}, "/srv/empty": {}, "/opt": { mode: "0750" } },
      links: { "/srv/empty/link": { target: "/etc" } },
      mounts: { "/srv/scratch": { source: "tmpfs", type: "tmpfs" } },
      timers: { lent: { schedule: "daily", run: ["true"] } },
    };
    const areas = Object.entries(more).map(([area, entries]) => `  ${area}: ${JSON.stringify(entries)}\n`);
    clusterManifest = edited(clusterManifest, "  files:\n", `${areas.join("")}$&${theirFiles}`);
  }

  before(async () => {
    const key = await newSshKey();
    await prepareHosts(key);
    await startInstallation();
    await adaptExample([key, await newSshKey()]);
    await oakum.applyManifest(resource("Secret", "ssh", { data: { key: readFileSync(key, "utf8") } }));
  });
  after(async () => {
    await store?.close();
    await oakum.server?.stop();
    await postgres?.stop();
    await lab.stop();
  });

  test("a host or a bastion with another key than the pinned one is sent nothing", async () => {
    const [one, two, three] = hosts;
    await oakum.applyManifest(rackManifest({ hosts: { "server-1": { address: one.address, hostKey: two.key } } }));
    await waitForWhy("provider", "rack", new RegExp(`server-1: ${one.address}:22 shows another host key`));

    const bastion = { address: three.address, hostKey: two.key };
    await oakum.applyManifest(
      rackManifest({
        ssh: { ...providerSpec.static.ssh, bastion },
        hosts: { "server-1": providerSpec.static.hosts["server-1"] },
      }),
    );
    await waitForWhy("provider", "rack", new RegExp(`server-1: ${three.address}:22 shows another host key`));
    assert.doesNotMatch(await oakum.stdout(["events"]), /JoinToken/);
  });

  test("`why` says that a host's system is not supported, and no token is made for it", async () => {
    const hostsOnly = { hosts: { "server-1": providerSpec.static.hosts["server-1"] } };
    await hosts[0].sh("touch /run/ostree-booted");
    await oakum.applyManifest(rackManifest(hostsOnly));
    await waitForWhy(
      "provider",
      "rack",
      /server-1: .*Debian.* is not supported: it is an immutable ostree system. The agent/,
    );
    assert.doesNotMatch(await oakum.stdout(["events"]), /JoinToken/);
    await setListedHosts({});
    await hosts[0].sh("rm /run/ostree-booted");
  });

  test("an entry that is corrected while its host is being checked is not enrolled as it was", async () => {
    const [one, two] = hosts;
    const entry = providerSpec.static.hosts["server-2"];
    const withOtherKey = { ...entry, hostKey: one.key };
    // Each login waits for as long as this file is there.
    await two.put("/etc/ssh/sshrc", "touch /tmp/logged-in; while [ -e /etc/ssh/sshrc ]; do sleep 0.1; done\n");
    await setListedHosts({ "server-2": entry });
    await eventually(() => two.sh("test -e /tmp/logged-in"));
    await setListedHosts({ "server-2": withOtherKey, "server-3": withOtherKey });
    await two.sh("rm /etc/ssh/sshrc");
    await eventually(async () => assert.match((await unenrolledHosts())["server-2"], /shows another host key/));
    assert.doesNotMatch(await oakum.stdout(["events"]), /JoinToken/);
  });

  test("the example's hosts are enrolled through a bastion, with sudo, and two are taken as planned", async () => {
    const bastion = { address: hosts[2].address, hostKey: hosts[2].key };
    const manifest = documents(rackManifest({ ssh: { ...providerSpec.static.ssh, bastion } }), clusterManifest);
    const planned = (await oakum.plan(manifest)).filter(({ kind }) => kind === "Machine").map(({ name }) => name);
    assert.deepEqual(planned, ["server-1", "server-2"]);

    await oakum.converge(manifest, "10m");
    await eventually(async () => assert.equal((await oakum.names("hosts")).length, 3), 60_000);
    const taken = await oakum.list("machines");
    assert.equal(taken.length, 2);
    assert.equal(await pageOf({ address: `${ingressAddress()}:8080` }), "Managed by oakum\n");

    for (const { metadata, status } of taken) {
      const host = hosts[hostNames.indexOf(metadata.name)];
      assert.equal(await localPageOf(host), "Managed by oakum");
      assert.deepEqual(status.addresses, [host.address]);
      assert.equal(status.zone, providerSpec.static.hosts[metadata.name].labels.zone);
    }
    assert.match(
      await hosts[0].run(["journalctl", "--unit=ssh"]),
      new RegExp(`Accepted publickey for admin from ${hosts[2].address}`),
    );
  });

  test("with no spare host, growth waits and says why, and a surge is refused", async () => {
    await oakum.ok(["scale", "site", "web", "4"]);
    await waitForWhy("cluster", "site", /web needs 1 more host with role=web, and none is spare/);
    await oakum.ok(["scale", "site", "web", "3", "--wait"]);

    const replacing = edited(
      clusterManifest.replace("replicas: 2", "replicas: 3"),
      "hostSelector: {matchLabels: {role: web}}",
      "hostSelector: {matchLabels: {role: db}}",
    ).replace("class: metal", "class: metal\n  classRevision: latest");
    const { code, stderr } = await oakum.run(["apply", "-f", "-"], replacing);
    assert.equal(code, 2, stderr);
    assert.match(stderr, /no spare host is there to surge to/);
  });

  test("releasing a host undoes what oakum did and touches no data; an unreachable host is cleaned when it returns", async () => {
    const [one, two] = hosts;
    await one.put("/var/www/html/upload.txt", "a customer's");
    await one.put("/srv/made/data/rows", "a customer's");
    const describeRest = () =>
      one.sh(`stat -c '%n %a' /etc/issue /opt; find /srv/made /srv/empty 2>/dev/null || true; grep -h 'mine$' /etc/hosts || true
        getent group lent | cut -d: -f1 || true; findmnt -no TARGET /srv/scratch || true; ls /etc/systemd/system | grep lent || true`);
    assert.match(
      await describeRest(),
      /issue 600\n\/opt 750\n.*\/srv\/empty\/link\n.* mine\nlent\n\/srv\/scratch\n.*lent.timer$/s,
    );
    assert.notEqual(await describeAdminLogin(one), originalLogin);
    assert.equal(await one.sh("cat /srv/link /srv/binary"), "texttext");

    await two.run(["systemctl", "stop", "oakum-agent"]);
    await eventually(async () =>
      assert.deepEqual(await pools(), [
        "server-1 site/web active",
        "server-3 site/web active",
        "server-2 site/web unreachable",
      ]),
    );

    // The reachable hosts are released at once, and are as they were before.
    await oakum.ok(["delete", "cluster", "site", "--yes"]);
    await waitForWhy("machine", "server-2", /Unreachable.*does not answer.*\n.*--force/);
    await eventually(async () => assert.deepEqual(await oakum.names("machines"), ["server-2"]), 90_000);
    assert.equal(
      await one.sh("cd /var/www/html; cat index.html upload.txt; stat -c ' %U %a' index.html"),
      "mine\na customer's admin 664",
    );
    assert.equal(await describeAdminLogin(one), originalLogin);
    assert.equal(await describeRest(), "/etc/issue 644\n/opt 755\n/srv/made\n/srv/made/data\n/srv/made/data/rows");
    assert.equal(await one.sh("cmp /bin/true /srv/binary; readlink /srv/link"), "/etc/hostname");
    for (const name of ["nginx-light", "keepalived"]) assert.equal(await one.versionOf(name), undefined);
    assert.equal(
      await one.sh("nft list ruleset; systemctl is-active nginx || true; systemctl is-active ssh"),
      "inactive\nactive",
    );
    assert.equal(await localPageOf(two), "Managed by oakum");

    // The unreachable host is removed by force, and cleans itself once its agent runs again.
    await oakum.ok(["machine", "remove", "server-2", "--force", "--force-after", "1s", "--yes", "--wait"]);
    assert.match(await oakum.stdout(["events", "machine", "server-2"]), /InstanceLeft/);
    await two.run(["systemctl", "start", "oakum-agent"]);
    await eventually(
      async () =>
        assert.deepEqual(
          await pools(),
          hostNames.map((name) => `${name} - spare`),
        ),
      90_000,
    );
    await assert.rejects(localPageOf(two));
    for (const host of await oakum.list("hosts")) assert.equal(host.metadata.labels["oakum/cluster"], undefined);
  });

  test("the conformance suite passes", () =>
    assertConforms(async (owner) => new StaticBackend(store, "default", owner), { name: "server-3" }, 7));

  test("the Python provider's boot script enrols a real host", async (t) => {
    const host = hosts[2];
    await oakum.applyManifest(rackManifest({ hosts: {} }));
    await oakum.ok(["delete", "host", "server-3", "--yes"]);
    await forgetAgent(host);

    // The provider's "cloud" is a script that runs the boot script inside the host.
    const program = join(scratch(), "cloud");
    const enter = `nsenter --target=${await host.init()} --all env -i PATH=/usr/sbin:/usr/bin sh >&2`;
    writeFileSync(program, `#!/bin/sh\n[ "$1" = stop ] || ${enter}\n`, { mode: 0o755 });
    const address = await startPythonProvider(t, (await python()).path, program);
    const external = resource("Provider", "py", { type: "external", external: { address, plaintext: true } });
    await oakum.converge(documents(external, resource("Machine", "lone", { provider: "py" })), "2m");

    const machine = await oakum.get("machine", "lone");
    assert.equal(readyOf(machine).status, "True");
    assert.deepEqual(machine.status.addresses, [host.address]);
    assert.equal(machine.status.agent.value, "started");
    assert.match(await host.sh("cat /etc/oakum-agent/agent.json"), new RegExp(hubAddress));
    await oakum.ok(["machine", "remove", "lone", "--yes", "--wait"]);
  });
});
