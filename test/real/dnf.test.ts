// Packages on real dnf 4 and dnf 5, with real signed rpms.
import assert from "node:assert/strict";
import { test } from "node:test";
import { describeOnDnf } from "../support/dnf-cases.js";
import { eventually } from "../support/eventually.js";
import { profile } from "../support/manifests.js";

const ABSENT = { state: "absent" };
const LONG_NAME = `a-${"very-".repeat(16)}long-name`;
const PLUGIN = "python3-dnf-plugin-versionlock";

const tagged = (id, ...tags) => [id, { tags }];
const scripted = (id, when, lua) => [id, { sections: `%${when} -p <lua>\n${lua}` }];
const inBothArches = (id) => ["x86_64", "i686"].map((arch) => [id, { arch }]);

const PACKAGES = [
  "tool 1.34.1-1",
  "tool 1.34.1-2",
  "tool 1.34.10-1",
  "good 1-1",
  `${LONG_NAME} 2:1.0-1.el9_4`,
  "library 1-1",
  "library 2-1",
  tagged("client 1-1", "Requires: library >= 2"),
  tagged("above 1-1", "Requires: library"),
  "suite-common 1-1",
  "suite-common 2-1",
  tagged("suite 1-1", "Requires: suite-common = 1-1"),
  tagged("suite 2-1", "Requires: suite-common = 2-1"),
  tagged("realtool 1-1", "Provides: alias"),
  tagged("impostor 1-1", "Provides: good"),
  tagged("mailer-a 1-1", "Provides: mailer", "Conflicts: mailer-b"),
  tagged("mailer-b 1-1", "Provides: mailer"),
  tagged("mailer-c 1-1", "Provides: mailer"),
  tagged("reader 1-1", "Requires: mailer"),
  scripted("extra 1-1", "post", "io.open('/tmp/ran-extra', 'w'):close()"),
  tagged("recommends 1-1", "Recommends: extra"),
  tagged("needs 1-1", "Requires: extra"),
  tagged("supplement 1-1", "Supplements: host-of-supplement"),
  "host-of-supplement 1-1",
  "former 1-1",
  tagged("renamed 2-1", "Obsoletes: former < 2", "Provides: former = 2"),
  ...inBothArches("libdemo 1-1"),
  ...inBothArches("libdemo 2-1"),
  scripted("bad-pre 1-1", "pre", "error('no start')"),
  scripted("bad-post 1-1", "post", "assert(posix.stat('/tmp/ran-remedy'))"),
  scripted("stuck 1-1", "preun", "error('not leaving')"),
  scripted(
    "slow 1-1",
    "post",
    "io.open('/tmp/ran-slow', 'w'):close()\nwhile posix.stat('/tmp/ran-slow') do posix.sleep(1) end",
  ),
  ["unsigned 1-1", { unsigned: true }],
  // This stands in for Red Hat's package. It restores the plugin's files, which a test has put aside.
  scripted(`${PLUGIN} 1-1`, "post", "os.execute('tar -C / -xf /tmp/plugin.tar')"),
];

await describeOnDnf("packages", { base: PACKAGES }, (dnfHost) => {
  const settle = (packages) => dnfHost.settle({ packages });
  const applyFails = (packages) => dnfHost.failure({ packages });
  const assertInstalled = async (...expected) => assert.deepEqual(await dnfHost.installed(), expected);

  test("a pin takes the highest release of exactly that version, is locked, and moves both ways", async () => {
    for (const [version, found] of [
      ["1.34.1", "1.34.1-2"],
      ["1.34.10", "1.34.10-1"],
      ["1.34.1-1", "1.34.1-1"],
    ]) {
      await settle({ tool: { version } });
      assert.deepEqual(await dnfHost.installed(), [`tool-${found}`]);
      assert.deepEqual(await dnfHost.locks(), [`tool ${found}`]);
    }
    assert.match(await applyFails({ tool: { version: "1.34.2" } }), /they have 1.34.10-1, 1.34.1-2, 1.34.1-1/);
    assert.deepEqual(await dnfHost.locks(), ["tool 1.34.1-1"]);
    assert.deepEqual(await settle({}), ["unhold package tool"]);
    assert.deepEqual(await dnfHost.locks(), []);
  });

  test("a pin may have an epoch, and a name may be longer than dnf's table is wide", async () => {
    await settle({ [LONG_NAME]: { version: "2:1.0" } });
    await assertInstalled(`${LONG_NAME}-1.0-1.el9_4`);
  });

  test("an administrator's locks stand, on a declared package and on a dependency", async () => {
    await dnfHost.dnf("install tool-1.34.1-1 library-1");
    await dnfHost.dnf("versionlock add tool library");
    const errors = await applyFails({ tool: { version: "1.34.10" }, client: {}, good: {} });
    assert.match(errors, /an administrator holds it at 1.34.1-1/);
    assert.match(errors, /client: it needs library 2-1, and an administrator holds that at 1-1/);
    await assertInstalled("good-1-1", "library-1-1", "tool-1.34.1-1");
    assert.deepEqual(await dnfHost.locks(), ["library 1-1", "tool 1.34.1-1"]);
  });

  test("moving a pin lifts no other lock and no exclusion of the administrator's", async () => {
    await dnfHost.dnf("install library-1");
    await dnfHost.dnf("versionlock add library");
    await settle({ tool: { version: "1.34.1" } });
    await dnfHost.sh("echo excludepkgs=extra >> /etc/yum.repos.d/base.repo");
    await settle({ tool: { version: "1.34.10" }, recommends: {} });
    await assertInstalled("library-1-1", "recommends-1-1", "tool-1.34.10-1");
    assert.deepEqual(await dnfHost.locks(), ["library 1-1", "tool 1.34.10-1"]);
  });

  test("a pinned package that becomes absent leaves no lock behind", async () => {
    await settle({ tool: { version: "1.34.1" } });
    await settle({ tool: ABSENT });
    assert.deepEqual(await dnfHost.installed(), []);
    assert.deepEqual(await dnfHost.locks(), []);
  });

  test("a pin takes the matching version of a package that it needs exactly, in both directions", async () => {
    for (const version of ["1", "2", "1"]) {
      await settle({ suite: { version } });
      await assertInstalled(`suite-${version}-1`, `suite-common-${version}-1`);
    }
  });

  test("two pins that need each other move together, and two that contradict each other change nothing", async () => {
    const pins = (suite, common) => ({ suite: { version: suite }, "suite-common": { version: common } });
    await settle(pins("1", "1"));
    await settle(pins("2", "2"));
    assert.match(await applyFails(pins("1", "2")), /it needs suite-common 1-1, which is pinned to 2/);
    await assertInstalled("suite-2-1", "suite-common-2-1");
    assert.deepEqual(await dnfHost.locks(), ["suite 2-1", "suite-common 2-1"]);
  });

  test("a name that one package provides installs that package, and settles", async () => {
    await settle({ alias: {} });
    await assertInstalled("realtool-1-1");
  });

  test("a name that several packages provide is refused with the choice, unless one of them is there", async () => {
    assert.match(await applyFails({ mailer: {} }), /several provide it: mailer-a, mailer-b.*mailer-c/);
    await assertInstalled();
    await dnfHost.dnf("install mailer-c");
    assert.deepEqual(await settle({ mailer: {} }), []);
  });

  test("a package is installed though another provides its name, and removing it leaves the other", async () => {
    await dnfHost.dnf("install impostor");
    await settle({ good: {} });
    await assertInstalled("good-1-1", "impostor-1-1");
    await settle({ good: ABSENT });
    await assertInstalled("impostor-1-1");
  });

  test("a name is not taken for a pattern, for another case, or for a name with a version", async () => {
    const errors = await applyFails({ GOOD: {}, "library-1": {}, "suite-common-1-1": {}, goo: {} });
    for (const name of ["GOOD", "library-1", "suite-common-1-1", "goo"]) {
      assert.match(errors, new RegExp(`no package ${name};`));
    }
    assert.equal((await dnfHost.run("apply", { packages: { "goo*": {} } })).code, 2);
    await assertInstalled();
    await dnfHost.dnf("install library-1");
    await settle({ "library-1": ABSENT });
    await assertInstalled("library-1-1");
  });

  test("a package that another obsoletes is installed under its own name", async () => {
    await settle({ former: {} });
    await assertInstalled("former-1-1");
  });

  test("a package takes the place of one that it obsoletes, and then counts under both names", async () => {
    await dnfHost.dnf("install former.noarch");
    assert.deepEqual((await settle({ renamed: {} })).sort(), ["install package renamed", "remove package former"]);
    assert.deepEqual(await settle({ former: {} }), []);
    await assertInstalled("renamed-2-1");
  });

  test("a package does not take the place of one that is declared present", async () => {
    await settle({ former: {} });
    assert.match(await applyFails({ former: {}, renamed: {} }), /it would remove former, which is declared present/);
    await assertInstalled("former-1-1");
  });

  test("each architecture of a package is installed and removed by itself, in rpm's spelling or apt's", async () => {
    await settle({ "libdemo.i686": {} });
    await assertInstalled("libdemo-2-1.i686");
    await settle({ libdemo: {}, "libdemo:i386": {} });
    await assertInstalled("libdemo-2-1.i686", "libdemo-2-1.x86_64");
    await settle({ "libdemo.x86_64": {}, "libdemo.i686": ABSENT });
    await assertInstalled("libdemo-2-1.x86_64");
    await settle({ libdemo: ABSENT, "libdemo.i686": {} });
    await assertInstalled("libdemo-2-1.i686");
  });

  test("a pin settles on a package that is installed for two architectures", async () => {
    await dnfHost.dnf("install libdemo-1-1.x86_64 libdemo-1-1.i686");
    await settle({ libdemo: { version: "1" } });
    await settle({ libdemo: { version: "2" } });
    await assertInstalled("libdemo-2-1.i686", "libdemo-2-1.x86_64");
  });

  test("providers are swapped under a package that needs one, whether or not they conflict", async () => {
    await dnfHost.dnf("install mailer-a reader");
    await settle({ "mailer-a": ABSENT, "mailer-b": {} });
    await assertInstalled("mailer-b-1-1", "reader-1-1");
    await settle({ "mailer-b": ABSENT, "mailer-c": {} });
    await assertInstalled("mailer-c-1-1", "reader-1-1");
  });

  test("a conflict with a package that is not declared absent is refused", async () => {
    await dnfHost.dnf("install mailer-a");
    assert.match(await applyFails({ "mailer-b": {} }), /it would also remove mailer-a/);
    await assertInstalled("mailer-a-1-1");
  });

  test("a removal takes neither dependants nor dependencies along", async () => {
    await dnfHost.dnf("install above");
    assert.match(await applyFails({ library: ABSENT, good: {} }), /library: it would also remove above/);
    await assertInstalled("above-1-1", "good-1-1", "library-2-1");
    await settle({ above: ABSENT });
    await assertInstalled("good-1-1", "library-2-1");
    await dnfHost.dnf("install above");
    await settle({ above: ABSENT, library: ABSENT });
    await assertInstalled("good-1-1");
  });

  test("an absent package never comes in as a weak dependency, in either direction", async () => {
    await settle({ recommends: {}, extra: ABSENT, "host-of-supplement": {}, supplement: ABSENT });
    await assertInstalled("host-of-supplement-1-1", "recommends-1-1");
    await dnfHost.sh("test ! -e /tmp/ran-extra");
  });

  test("an absent package goes in the run that installs one that recommends it", async () => {
    await dnfHost.dnf("install extra");
    await settle({ recommends: {}, extra: ABSENT });
    await assertInstalled("recommends-1-1");
  });

  test("a package that needs an absent one is refused, and stops no other", async () => {
    assert.match(
      await applyFails({ needs: {}, extra: ABSENT, good: {} }),
      /needs: it needs extra, which is declared absent/,
    );
    await assertInstalled("good-1-1");
    await dnfHost.sh("test ! -e /tmp/ran-extra");
  });

  test("an unsigned package and one whose first scriptlet fails stop no other, which is listed as a change", async () => {
    const { code, stdout, stderr } = await dnfHost.run("apply", {
      packages: { "bad-pre": {}, good: {}, unsigned: {} },
    });
    assert.equal(code, 1);
    assert.match(stderr, /package unsigned: dnf: .*is not signed/);
    assert.match(stderr, /package bad-pre: dnf: .*Error in (PREIN|%pre) scriptlet/);
    assert.deepEqual(
      JSON.parse(stdout).changes.map(({ target }) => target),
      ["good"],
    );
    await assertInstalled("good-1-1");
  });

  test("a package whose setup has failed stays a failure until that succeeds, though rpm lists it", async () => {
    for (let pass = 0; pass < 2; pass++) {
      assert.match(
        await applyFails({ "bad-post": {}, good: {} }),
        /package bad-post: dnf: .*rror in (POSTIN|%post) script/,
      );
    }
    await assertInstalled("bad-post-1-1", "good-1-1");
    assert.match(await dnfHost.output({ packages: { good: {} } }), /the installation of bad-post is unfinished/);
    await dnfHost.sh("touch /tmp/ran-remedy");
    await settle({ "bad-post": {}, good: {} });
  });

  test("a package whose setup has failed can be removed, and an administrator's own installation of it is accepted", async () => {
    await applyFails({ "bad-post": {} });
    await settle({ "bad-post": ABSENT });
    await assertInstalled();
    await applyFails({ "bad-post": {} });
    // rpm records the time of an installation in whole seconds, so the clock must move on first.
    await dnfHost.sh("sleep 1; rpm --reinstall --noscripts /srv/base/signed/noarch/bad-post-1-1.noarch.rpm");
    assert.deepEqual(await settle({ "bad-post": {} }), []);
  });

  test("a package that cannot be removed is reported, and stops no other", async () => {
    await dnfHost.dnf("install stuck library");
    assert.match(
      await applyFails({ stuck: ABSENT, library: ABSENT, good: {} }),
      /stuck: dnf: .*(PREUN|%preun) scriptlet/,
    );
    await assertInstalled("good-1-1", "stuck-1-1");
  });

  test("a plan says what else an install upgrades, and changes nothing", async () => {
    await dnfHost.dnf("install library-1");
    const { stdout } = await dnfHost.run("plan", { packages: { client: {} } });
    const details = JSON.parse(stdout).changes.map(({ target, detail }) => `${target}: ${detail}`);
    assert.deepEqual(details, ["client: it also upgrades library"]);
    await assertInstalled("library-1-1");
    await settle({ client: {} });
    await assertInstalled("client-1-1", "library-2-1");
  });

  test("another running dnf is named and waited for", async () => {
    const other = dnfHost.dnf("install slow");
    await eventually(() => dnfHost.sh("test -e /tmp/ran-slow"));
    const applying = dnfHost.host.try(
      ["sh", "-c", "oakum host apply -f - 2>/tmp/ran-errors"],
      profile({ packages: { good: {} } }),
    );
    const waitMessage = /for the package lock, which process \d+ \(dnf\) holds/;
    try {
      await eventually(async () => assert.match(await dnfHost.sh("cat /tmp/ran-errors"), waitMessage), 60_000);
    } finally {
      await dnfHost.sh("rm /tmp/ran-slow");
      await other;
    }
    assert.equal((await applying).code, 0);
    await assertInstalled("good-1-1", "slow-1-1");
  });

  if (dnfHost.major === 4) {
    test("the versionlock plugin is installed when the first pin needs it, and not before", async () => {
      const files = "/etc/dnf/plugins/versionlock.* /usr/lib/python3/dist-packages/dnf-plugins/versionlock.py";
      await dnfHost.sh(`tar --remove-files -cf /tmp/plugin.tar ${files}`);
      await settle({ good: {} });
      await assertInstalled("good-1-1");
      const changes = await settle({ good: { version: "1" }, tool: { version: "1.34.1" } });
      assert.ok(changes.includes(`install package ${PLUGIN}`), changes.join());
      assert.deepEqual(await dnfHost.locks(), ["good 1-1", "tool 1.34.1-2"]);
    });
  }
});
