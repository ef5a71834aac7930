// Real dnf and real rpms, on a Debian host that calls itself Rocky Linux. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { eventually, inOrder, scratch } from "../support/basics.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab, localCommands } from "../support/lab.js";
import { profile } from "../support/manifests.js";

const SETUP = `
mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros
rm /etc/os-release; printf 'ID="rocky"\\nID_LIKE="rhel centos fedora"\\nPRETTY_NAME="Rocky Linux"\\n' > /etc/os-release
mkdir -p /etc/dnf/vars /etc/dnf/plugins /srv/rpms; echo 9 > /etc/dnf/vars/releasever
printf '[main]\\nenabled=1\\nlocklist=/etc/dnf/plugins/versionlock.list\\n' > /etc/dnf/plugins/versionlock.conf
touch /etc/dnf/plugins/versionlock.list; rpm --initdb
# Only Debian turns this plugin on, which copies each package into a repository with no key.
printf '[main]\\nenabled=0\\n[createrepo]\\nenabled=0\\n' > /etc/dnf/plugins/local.conf
gpg --batch --passphrase= --quick-generate-key Packager rsa2048 sign never
build() {
  printf 'Name: %s\\nVersion: %s\\nRelease: %s\\nSummary: t\\nLicense: none\\nBuildArch: noarch\\n%s\\n%%description\\nt\\n%%files\\n' "$@" > /tmp/t.spec
  rpmbuild -bb --quiet --define '_rpmdir /srv/rpms' /tmp/t.spec
}
build tool 1.34.1 1 ''; build tool 1.34.1 2 ''; build tool 1.34.10 1 ''; build base 1 1 ''; build above 1 1 'Requires: base'
build library 1 1 ''; build library 2 1 ''; build client 1 1 'Requires: library >= 2'
for name in fixed featured excluded; do build $name 1 1 ''; build $name 2 1 ''; done
rpmsign --addsign --define '__gpg /usr/bin/gpg' --define '_gpg_name Packager' /srv/rpms/noarch/*.rpm
build unsigned 1 1 ''
createrepo_c --quiet /srv/rpms
advisory() { echo "<update type='security' status='stable'><id>$1</id><pkglist><collection>
  <package name='$1' epoch='0' version='2' release='1' arch='noarch'/></collection></pkglist></update>"; }
echo "<updates>$(advisory fixed)$(advisory excluded)</updates>" > /tmp/updateinfo.xml
modifyrepo_c /tmp/updateinfo.xml /srv/rpms/repodata`;

describe("dnf on a real host", await withRealHosts("rpmbuild", "rpm"), () => {
  const test = inOrder();
  const lab = new Lab();
  let host;
  let local;
  let repositories;
  const apply = (spec) => local.apply({ repositories, ...spec });
  const failure = async (spec) => (await local.run("apply", profile({ repositories, ...spec }))).stderr;
  const installed = (...names) => host.sh(`rpm -q --qf '%{NAME} %{EVR}\\n' ${names.join(" ")} || true`);
  const locks = () => host.sh("grep -v '^#\\|^$' /etc/dnf/plugins/versionlock.list || true");

  before(async () => {
    [host] = await lab.start(1);
    local = localCommands(host);
    await forgetAgent(host);
    await host.install("dnf", "dnf-plugins-core", "rpm", "createrepo-c", "gnupg");
    await host.sh(SETUP);
    repositories = { test: { url: "file:///srv/rpms", key: `${await host.sh("gpg --armor --export")}\n` } };
  });
  after(() => lab.stop());

  test("a pin takes the highest release of exactly that version, is locked, and moves both ways", async () => {
    for (const [version, found] of [
      ["1.34.1", "1.34.1-2"],
      ["1.34.10", "1.34.10-1"],
      ["1.34.1-1", "1.34.1-1"],
    ]) {
      await apply({ packages: { tool: { version } } });
      assert.deepEqual([await installed("tool"), await locks()], [`tool ${found}`, `tool-0:${found}.*`]);
    }
    assert.deepEqual(await apply({ packages: { tool: { version: "1.34.1-1" } } }), []);
    assert.match(
      await failure({ packages: { tool: { version: "1.34.2" } } }),
      /they have 1.34.10-1, 1.34.1-2, 1.34.1-1/,
    );
    assert.deepEqual([await apply({}), await locks()], [["unhold package tool"], ""]);
  });

  test("an administrator's lock stands, a removal takes nothing along, and an unsigned package is refused", async () => {
    await host.sh("dnf -q versionlock add tool");
    assert.match(
      await failure({ packages: { tool: { version: "1.34.10" } } }),
      /an administrator holds it at 1.34.1-1/,
    );
    assert.match(await failure({ packages: { above: {}, unsigned: {} } }), /package unsigned: dnf: .*GPG check FAILED/);
    assert.match(await failure({ packages: { base: { state: "absent" } } }), /base is needed by \(installed\) above/);
    await apply({ packages: { base: { state: "absent" }, above: { state: "absent" } } });
    assert.equal(await host.sh("rpm -qa --qf '%{NAME}\\n' | sort"), "gpg-pubkey\ntool");
  });

  test("another dnf's lock is named and waited for", async () => {
    await host.sh(
      "systemd-run --unit=holder sleep 600; systemctl show --value -p MainPID holder | tr -d '\\n' > /var/lib/dnf/rpmdb_lock.pid",
    );
    const manifest = profile({ repositories, packages: { base: {} } });
    const applying = host.try(["sh", "-c", "oakum host apply -f - 2>/run/said"], manifest);
    const said = () => host.sh("cat /run/said");
    await eventually(async () => assert.match(await said(), /for the package lock, which process \d+ \(sleep\) holds/));
    await host.sh("systemctl stop holder");
    assert.deepEqual([(await applying).code, await installed("base")], [0, "base 1-1"], await said());
  });

  test("an install that upgrades another package says so in its plan", async () => {
    await host.sh("dnf -qy install library-1");
    const { stdout } = await local.run(
      "plan",
      profile({ repositories, packages: { client: {}, fixed: { version: "1" } } }),
    );
    const details = JSON.parse(stdout).changes.map(({ target, detail }) => `${target}: ${detail}`);
    assert.deepEqual(details, ["client: it also upgrades library", "fixed: 1"]);
    await apply({ packages: { client: {} } });
    assert.equal(await installed("client", "library"), "client 1-1\nlibrary 2-1");
  });

  test("updates take security fixes or all, and leave exclusions and locks", async () => {
    await host.sh("dnf -qy install fixed-1 featured-1 excluded-1");
    await apply({ updates: { exclude: ["excluded"] } });
    assert.equal(await installed("fixed", "featured", "excluded"), "fixed 2-1\nfeatured 1-1\nexcluded 1-1");
    await apply({ updates: { scope: "all", exclude: ["excluded"] } });
    assert.equal(await installed("featured", "excluded", "tool"), "featured 2-1\nexcluded 1-1\ntool 1.34.1-1");
  });

  test("the agent's rpm installs, enrols, notices a removed package, and goes without taking anything along", async () => {
    const built = join(scratch(), "it's an agent.rpm");
    await lab.ok(["agent-package", built]);
    cpSync(built, await host.outside("/root/agent.rpm"));
    await host.sh("rm -r /usr/lib/oakum-agent /usr/bin/oakum /usr/lib/systemd/system/oakum-agent.service");
    // This host's rpm database does not know its shell.
    await host.sh("rpm --install --nodeps /root/agent.rpm");
    await lab.declare(
      { selector: { matchLabels: { "oakum/os-family": "rhel" } }, repositories, packages: { above: {} } },
      "rhel",
    );
    const gateway = host.address.replace(/\d+$/, "1");
    const { token } = await lab.json(["token", "create", "--name", "rocky"]);
    await host.sh(`OAKUM_JOIN_TOKEN=${token} oakum host enrol --hub ${gateway}:17443 --public-hub ${gateway}:17444`);
    await lab.sees({ name: "rocky" }, /^Converged/);
    await host.sh("rpm --erase above");
    await eventually(async () => assert.equal(await installed("above"), "above 1-1"), 20_000);
    await lab.sees({ name: "rocky" }, /^Converged/);

    assert.match(await host.sh("rpm --erase oakum-agent"), /package +above/);
    assert.equal(
      await host.sh("rpm -q above; systemctl is-active oakum-agent || ls /var/lib/oakum-agent"),
      "above-1-1.noarch\ninactive\nlock\nnotes.json",
    );
  });
});
