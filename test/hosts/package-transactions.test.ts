// Package transactions against real apt and dpkg. Each test starts from a host with none of the test packages.
import assert from "node:assert/strict";
import { after, before, beforeEach, describe, test } from "node:test";
import { withRealHosts } from "../support/hosts.js";
import { PackageHost } from "../support/package-host.js";
import { NATIVE_ARCHITECTURE as NATIVE } from "../support/repository.js";

const ABSENT = { state: "absent" };
const downgradeTo = (version) => ({ version, allowDowngrade: true });

async function addPackages(add) {
  // These cover virtual names, and names that look like patterns.
  for (const name of ["good", "extra", "c++", "libfoo1", "lost", "original"]) await add(name);
  await add("realtool", "1", "Provides: oldname");
  await add("imitation", "1", "Provides: original");
  await add("unready", "1", "Provides: promise", { script: "exit 1" });

  // These cover several architectures.
  for (const architecture of [NATIVE, "i386"]) await add("libdemo", "1 2", "Multi-Arch: same", { architecture });
  await add("legacy", "1", "", { architecture: "i386" });

  // These cover conflicts, alternatives and recommendations.
  await add("mailer-a", "1", "Provides: mailer\nConflicts: mailer\nDepends: mailer-a-config");
  await add("mailer-a-config", "1", "Conflicts: mailer-c");
  for (const name of ["mailer-b", "mailer-c"]) await add(name, "1", "Provides: mailer\nConflicts: mailer");
  await add("reader", "1", "Depends: mailer-a | mailer");
  await add("likes-extra", "1", "Recommends: extra");
  await add("needs-extra", "1", "Depends: extra");
  await add("needs-needs-extra", "1", "Depends: needs-extra");
  await add("needs-either", "1", "Depends: extra | good");
  await add("vital", "1", "Essential: yes");

  // These depend on exact versions of each other.
  await add("tool", "1 2 3", "Depends: tool-common (= $V)");
  await add("tool-common", "1 2 3", "Depends: tool-data (= $V)");
  await add("tool-data", "1 2 3");
  await add("tool-plugin", "1 2 3", "Depends: tool (= $V)");
  await add("kubelet", "1 2");
  await add("needs-kubelet", "1", "Depends: kubelet (>= 2)");

  // These cannot be installed.
  await add("fails-late", "1", "Depends: extra", { script: "echo out of cheese >&2; exit 1" });
  await add("fails-early", "1", "", { files: { "/DEBIAN/preinst": "#!/bin/sh\necho out of ham >&2; exit 1\n" } });
  await add("orphan", "1", "Depends: libfoo1, nowhere");
  await add("needs-lost", "1", "Depends: lost, extra");

  // These cover updates.
  for (const name of ["halted", "released", "grows", "needs-halted"]) await add(name);
  await add("linux-image-bad");
  await add("linux-image-bad", "2", "", { script: "[ -e /run/fixed ] || { echo no room in /boot >&2; exit 1; }" });
  await add("halted", "2", "Phased-Update-Percentage: 0");
  await add("needs-halted", "2", "Depends: halted (>= 2)");
  await add("released", "2", "Phased-Update-Percentage: 100");
  await add("grows", "2", "Depends: libfoo1\nRecommends: extra");
}

describe("package transactions on a real host", await withRealHosts("gpg", "gnupg"), () => {
  const apt = new PackageHost();
  const assertInstalled = async (...packages) => assert.deepEqual(await apt.packages(), packages);
  const sh = (script) => apt.host.sh(script);

  before(async () => {
    await apt.start(addPackages);

    // The index still lists this package, so its download fails.
    await sh(`rm ${apt.fileOf("lost=1")}`);
  });
  beforeEach(() => apt.reset());
  after(() => apt.stop());

  test("a virtual name installs its only provider, and declaring it absent keeps the provider with a warning", async () => {
    await apt.settles({ oldname: {} }, ["install oldname", "install realtool"]);
    await apt.settles({ oldname: {} }, []);
    await apt.refuses({ oldname: { version: "1" } }, /^oldname: it is a virtual package.*pin realtool instead/);
    const { warnings } = await apt.settles({ oldname: ABSENT }, []);
    assert.match(warnings, /oldname is declared absent, which leaves realtool installed/);
  });

  test("a virtual name with several providers is refused, unless one of them is declared or installed", async () => {
    await apt.refuses({ mailer: {} }, /declare one of mailer-a, mailer-b, mailer-c$/);
    await apt.settles({ mailer: {}, "mailer-b": {} }, ["install mailer", "install mailer-b"]);
    await apt.settles({ mailer: {} }, []);
  });

  test("a provider never replaces a real package, and does not count while it is absent or unfinished", async () => {
    await apt.install("imitation");
    await apt.settles({ original: {} }, ["install original"]);
    await apt.refuses({ oldname: {}, realtool: ABSENT }, /^oldname: it needs realtool, which is declared absent/);
    assert.match((await apt.run("apply", { promise: {} })).problems, /^promise: .*unready/);
  });

  test("a name is never read as a pattern or an instruction", async () => {
    const names = ["libfoo.", "good+", "goo.", "Good", "c+"];
    const { problems, changes } = await apt.run("apply", {
      ...Object.fromEntries(names.map((name) => [name, {}])),
      "c++": {},
      "extr.": ABSENT,
    });
    for (const name of names) assert.ok(problems.includes(`${name}: no repository has the package ${name};`), problems);
    assert.deepEqual(changes, ["install c++"]);
    await apt.settles({ "c++": ABSENT }, ["remove c++"]);
    await assertInstalled();
  });

  test("each architecture's copy is a package of its own", async () => {
    await apt.settles({ "libdemo:i386": {} }, ["install libdemo:i386"]);
    await apt.settles({ libdemo: {} }, ["install libdemo"]);
    await apt.settles({ [`libdemo:${NATIVE}`]: {}, "good:all": {} }, ["install good:all"]);
    await apt.settles({ libdemo: {}, "libdemo:i386": ABSENT, [`good:${NATIVE}`]: ABSENT }, [
      "remove libdemo:i386",
      `remove good:${NATIVE}`,
    ]);
    await assertInstalled("libdemo=2");
  });

  test("a pin takes the other architecture's copy along, and settles", async () => {
    await apt.install("libdemo libdemo:i386");
    await apt.settles({ libdemo: { version: "2" } }, ["hold libdemo"]);
    await apt.settles({ libdemo: downgradeTo("1") }, ["install libdemo", "downgrade libdemo:i386"]);
    await assertInstalled("libdemo=1 held", "libdemo:i386=1");
    await apt.refuses(
      { libdemo: { version: "1" }, "libdemo:i386": { version: "2" } },
      /^libdemo:i386: it needs libdemo 2, which is pinned to 1/,
    );
  });

  test("an architecture is never guessed", async () => {
    await apt.refuses(
      { legacy: {}, "libdemo:s390x": {}, good: {}, "good:all": ABSENT },
      /^good:all: good is the same package.*\nlegacy: .*declare legacy:i386\nlibdemo:s390x: .*dpkg --add-architecture s390x/,
    );
  });

  test("providers are swapped under a dependant, even beside a bad package", async () => {
    await apt.install("mailer-a reader");
    const swap = { "mailer-a": ABSENT, "mailer-b": {} };
    const { details } = await apt.run("plan", swap);
    assert.deepEqual(
      details.map(({ detail, disruptive }) => [detail, disruptive]),
      [
        ["1", true],
        ["it also removes mailer-a", true],
      ],
    );

    const { problems, changes } = await apt.run("apply", { ...swap, misspelt: {} });
    assert.match(problems, /^misspelt: no repository has[^\n]*$/);
    assert.deepEqual(changes, ["install mailer-b", "remove mailer-a"]);
    await assertInstalled("mailer-a-config=1", "mailer-b=1", "reader=1");
  });

  test("a swap removes a dependency of the old provider that is in the way, unless it was installed by hand", async () => {
    await apt.install("mailer-a mailer-a-config reader");
    const swap = { "mailer-a": ABSENT, "mailer-c": {} };
    await apt.refuses(swap, /mailer-c: it would also remove mailer-a-config; declare that absent too/);
    await sh("apt-mark auto mailer-a-config");
    await apt.settles(swap, ["remove mailer-a", "install mailer-c", "remove mailer-a-config"]);
  });

  test("half of a swap is refused", async () => {
    await apt.install("mailer-a reader");
    await apt.refuses({ "mailer-b": {} }, /^mailer-b: it would also remove mailer-a;/);
    await apt.refuses({ "mailer-a": {}, "mailer-b": {} }, /^mailer-b: it would remove mailer-a, which is declared/);
    await apt.refuses({ "mailer-a": ABSENT }, /^mailer-a: (other packages depend on it|it would also remove reader)/);
  });

  test("an absent package comes in neither as a recommendation nor as the first of two choices", async () => {
    await apt.settles({ "likes-extra": {}, "needs-either": {}, extra: ABSENT, unheard: ABSENT }, [
      "install likes-extra",
      "install needs-either",
      "install good",
    ]);
    assert.ok(!(await apt.scriptsThatRan()).includes("extra"));
  });

  test("a package that needs an absent one is refused, in the plan too", async () => {
    const packages = { "needs-extra": {}, "needs-needs-extra": {}, extra: ABSENT };
    assert.ok((await apt.run("plan", packages)).changes.includes("blocked needs-extra"));
    await apt.refuses(packages, /^needs-extra: it needs extra, which is declared absent\nneeds-needs-extra: it needs/);
    await apt.install("extra");
    const { problems, changes } = await apt.run("apply", { "needs-extra": {}, extra: ABSENT });
    assert.equal(problems, "needs-extra: it needs extra, which is declared absent");
    assert.deepEqual(changes, ["remove extra"]);
  });

  test("a removal takes no dependant along unless that is absent too, and keeps oakum's hold until then", async () => {
    await apt.settles({ extra: { version: "1" }, "needs-needs-extra": {} }, [
      "install extra",
      "install needs-extra",
      "install needs-needs-extra",
    ]);
    await apt.refuses({ extra: ABSENT }, /^extra: it would also remove needs-extra, needs-needs-extra; declare those/);
    await apt.settles({ extra: ABSENT, "needs-extra": ABSENT, "needs-needs-extra": ABSENT }, [
      "remove extra",
      "remove needs-extra",
      "remove needs-needs-extra",
    ]);
    assert.equal(await sh("apt-mark showhold"), "");
  });

  test("an essential package is never removed", async () => {
    await apt.install("vital");
    await apt.refuses({ vital: ABSENT }, /^vital: the system cannot do without vital, which is essential/);
  });

  test("a pin takes the matching versions of its dependencies and dependants, up and down", async () => {
    const family = ["tool-common", "tool-data", "tool-plugin"];
    const familyChanges = (action) => ["install tool", ...family.map((name) => `${action} ${name}`)];
    await apt.settles({ tool: { version: "1" }, "tool-plugin": {} }, familyChanges("install"));
    await apt.settles({ tool: { version: "2" } }, familyChanges("upgrade"));
    await assertInstalled("tool=2 held", "tool-common=2", "tool-data=2", "tool-plugin=2");
    await apt.settles({ tool: { version: "1" } }, familyChanges("downgrade"));
    assert.equal(await sh("apt-mark showauto | grep ^tool"), "tool-common\ntool-data");
  });

  test("pins that depend on each other move together, and one alone is refused", async () => {
    const pins = (tool, data) => ({ tool: { version: tool }, "tool-data": { version: data } });
    await apt.run("apply", pins("1", "1"));
    await apt.refuses(pins("2", "1"), /^tool: it needs tool-data 2, which is pinned to 1/);
    assert.match((await apt.run("apply", { ...pins("2", "2"), misspelt: {} })).problems, /^misspelt: [^\n]*$/);
    await assertInstalled("tool=2 held", "tool-common=2", "tool-data=2 held");
  });

  test("a dependency is downgraded only with allowDowngrade, and never against an administrator's hold", async () => {
    await apt.install("tool-common");
    await apt.refuses({ tool: { version: "1" } }, /^tool: it needs tool-\w+ 1, which is older than the installed 3/);
    await sh("apt-mark hold tool-data good");
    await apt.refuses(
      { tool: downgradeTo("1"), good: {} },
      /^good: an administrator holds good off this host.*\ntool: it needs tool-data 1, and an administrator holds that at 3/,
    );
  });

  test("a plan shows new dependencies, and asks for a drain if the kubelet is upgraded as a dependency", async () => {
    await apt.install("kubelet=1");
    const { details } = await apt.run("plan", { "needs-extra": {}, "needs-kubelet": {} });
    assert.deepEqual(
      details.map(({ target, detail = "", needsDrain = false }) => [target, detail, needsDrain]),
      [
        ["needs-extra", "", false],
        ["needs-kubelet", "it also upgrades kubelet", true],
        ["extra", "1", false],
      ],
    );
  });

  test("a script that fails stops no other package, and the report has all that changed", async () => {
    const { problems, changes } = await apt.run("apply", { "fails-early": {}, "fails-late": {}, good: {} });
    assert.match(problems, /^fails-early: .*out of ham.*\nfails-late: .*out of cheese[^\n]*$/);
    assert.deepEqual(changes, ["install extra", "install good", "unpack fails-late"]);

    const { warnings } = await apt.settles({ libfoo1: {}, good: ABSENT }, ["install libfoo1", "remove good"]);
    assert.match(warnings, /the installation of fails-late is unfinished/);
    await apt.settles({ "fails-late": ABSENT }, ["remove fails-late"]);
  });

  test("a download that fails installs none of that package's dependencies, and stops no other", async () => {
    const { problems, changes } = await apt.run("apply", { "needs-lost": {}, good: {} });
    assert.match(problems, /^needs-lost: .*lost_1.deb[^\n]*$/);
    assert.deepEqual(changes, ["install good"]);
    await assertInstalled("good=1");
  });

  test("somebody else's package with unmet dependencies stops nothing, and is left as it is", async () => {
    await sh(`dpkg --unpack ${apt.fileOf("orphan=1")}; dpkg --force-depends --install ${apt.fileOf("needs-extra=1")}`);
    await apt.settles({ good: {} }, ["install good"]);
    await assertInstalled("good=1", "needs-extra=1", "orphan=1 iU");
    await apt.settles({ orphan: ABSENT, "needs-needs-extra": {} }, [
      "remove orphan",
      "install needs-needs-extra",
      "install extra",
    ]);
    await sh("apt-get check");
  });

  test("a package that a broken package or a sound one still needs is not removed", async () => {
    await apt.install("needs-extra libfoo1");
    await sh(`dpkg --force-depends --install ${apt.fileOf("orphan=1")}`);
    await apt.refuses({ extra: ABSENT, libfoo1: ABSENT }, /^extra: .*remove needs-extra;.*\nlibfoo1: .*remove orphan;/);
  });

  test("a half-installed package stops nothing, is finished if declared, and is removed if absent", async () => {
    await sh(`dpkg --install ${apt.fileOf("libfoo1=1")}; dpkg --unpack ${apt.fileOf("needs-extra=1")}
      printf 'Package: stray\\nStatus: install reinstreq half-installed\\nSection: for-tests\\nArchitecture: all\\nVersion: 1\\n\\n' >> /var/lib/dpkg/status
      sed -i '/^Package: libfoo1$/,/^Status/s/ok installed/reinstreq half-installed/' /var/lib/dpkg/status`);
    await apt.settles({ libfoo1: {}, "needs-extra": {} }, ["install libfoo1", "install needs-extra", "install extra"]);
    await apt.settles({ stray: ABSENT }, ["remove stray"]);
    await assertInstalled("extra=1", "libfoo1=1", "needs-extra=1");
  });

  const updates = { scope: "all" };
  /** Applies with updates turned on. The host has no source for Debian's own packages, so those get no updates. */
  const settlesWithUpdates = (packages, changes) => apt.settles(packages, changes, { updates });

  test("phased updates wait for their phase, and so do updates that depend on them", async () => {
    await apt.install("halted=1 needs-halted=1 released=1");
    await settlesWithUpdates({}, ["upgrade released"]);
    await sh(`echo 'APT::Get::Always-Include-Phased-Updates "true";' > /etc/apt/apt.conf.d/99phased`);
    await settlesWithUpdates({}, ["upgrade halted", "upgrade needs-halted"]).finally(() =>
      sh("rm /etc/apt/apt.conf.d/99phased"),
    );
  });

  test("updates respect absent packages and holds, know architectures, and keep dependencies marked", async () => {
    await apt.install("grows=1 libdemo:i386=1 tool-common=1 tool-data=1");
    await sh("apt-mark auto grows; apt-mark hold tool-data");
    const { warnings } = await settlesWithUpdates({ extra: ABSENT }, [
      "upgrade grows",
      "install libfoo1",
      "upgrade libdemo:i386",
    ]);
    assert.match(warnings, /the update of tool-common is kept back: it needs tool-data 3, and an administrator holds/);
    assert.equal(await sh("apt-mark showauto grows"), "grows");
  });

  test("an update whose script fails stops no other, and blocks the reboot until it is finished", async () => {
    await apt.install("linux-image-bad=1 released=1");
    const { problems, changes } = await apt.run("apply", {}, { updates });
    assert.match(problems, /linux-image-bad: its update is unfinished.*no room in \/boot/);
    assert.deepEqual(changes, ["unpack linux-image-bad", "upgrade released"]);
    const planned = async () => (await apt.run("plan", {}, { updates: { ...updates, reboot: true } })).changes;
    assert.deepEqual(await planned(), ["blocked linux-image-bad"]);

    await sh("touch /run/fixed; dpkg --configure -a");
    assert.deepEqual(await planned(), ["reboot *"]);
    await settlesWithUpdates({}, []);
  });

  test("another automatic updater causes a warning only while it is really enabled", async () => {
    const warnings = async () => (await apt.run("plan", {}, { updates })).warnings;
    await sh(`cd /etc/systemd/system; rm -f apt-daily-upgrade.timer
      for name in apt-daily-upgrade dnf5-automatic; do
        printf '[Timer]\\nOnActiveSec=1y\\n' > $name.timer; rm -f $name.service
        printf '[Service]\\nExecStart=true\\n' > $name.service
      done
      systemctl daemon-reload; systemctl restart apt-daily-upgrade.timer dnf5-automatic.timer
      touch /usr/bin/unattended-upgrade /usr/lib/systemd/system/dnf5-automatic.timer`);
    assert.equal(await warnings(), "");

    await apt.host.put("/etc/apt/apt.conf.d/20auto-upgrades", 'APT::Periodic::Unattended-Upgrade "1";\n');
    await apt.host.put("/etc/dnf/automatic.conf", "[commands]\napply_updates = yes\n");
    assert.match(await warnings(), /^unattended-upgrades also installs updates.*\ndnf5-automatic also installs/);

    const services = { "apt-daily-upgrade.timer": { state: "stopped" }, "dnf5-automatic.timer": { state: "stopped" } };
    assert.equal((await apt.run("apply", {}, { updates, services })).warnings, "");
  });
});
