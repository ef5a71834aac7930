// Repositories and updates on real dnf 4 and dnf 5, with real signed rpms.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BASE_URL, describeOnDnf, repositoryFile } from "../support/dnf-cases.js";

const securityFix = (id, ...tags) => [id, { tags, security: true }];
const kernel = (version) => [`kernel ${version}-1`, { tags: ["Provides: installonlypkg(kernel)"] }];

const REPOSITORIES = {
  base: [
    "good 1-1",
    "featured 1-1",
    "featured 2-1",
    ...["fixed", "excluded", "pinned", "held"].flatMap((name) => [`${name} 1-1`, securityFix(`${name} 2-1`)]),
    "dependant 1-1",
    securityFix("dependant 2-1", "Requires: excluded >= 2"),
    "merged 1-1",
    "whole 1-1",
    securityFix("whole 2-1", "Obsoletes: merged < 2"),
    ...[1, 2, 3, 4].map(kernel),
    ...["libdemo 1-1", "libdemo 2-1"].flatMap((id) => ["x86_64", "i686"].map((arch) => [id, { arch }])),
  ],
  vendor: ["product 1-1", "product 2-1", "featured 3-1"],
};

const VENDOR_URL = "file:///srv/vendor";
/** Nothing listens on this port of the host. */
const DEAD_URL = "http://127.0.0.1:9/rpms";

await describeOnDnf("repositories and updates", REPOSITORIES, (dnfHost) => {
  const assertInstalled = async (...expected) => assert.deepEqual(await dnfHost.installed(), expected);
  const addRepositoryFile = (id, ...more) =>
    dnfHost.host.put(`/etc/yum.repos.d/${id}.repo`, repositoryFile(id, ...more));
  const repositoryFiles = () => dnfHost.sh("cd /etc/yum.repos.d; echo *");
  const vendor = (url = VENDOR_URL) => ({ vendor: { url, key: dnfHost.key } });

  test("a declared repository is added with its key, and goes when it is no longer declared", async () => {
    await dnfHost.settle({ repositories: vendor(), packages: { product: {} } });
    await assertInstalled("product-2-1");
    await dnfHost.settle({});
    assert.equal(await repositoryFiles(), "base.repo");
  });

  test("a repository that the host lists is used and not doubled, however it is spelt", async () => {
    const spellings = [
      repositoryFile("theirs", VENDOR_URL),
      repositoryFile("theirs", `${VENDOR_URL}/`).replace("baseurl=", "baseurl = "),
      repositoryFile("theirs", `file:///srv/gone\n  ${VENDOR_URL}`),
    ];
    for (const text of spellings) {
      dnfHost.host.put("/etc/yum.repos.d/theirs.repo", text);
      await dnfHost.settle({ repositories: vendor(), packages: { product: {} } });
      assert.equal(await repositoryFiles(), "base.repo theirs.repo", text);
    }
    await assertInstalled("product-2-1");
  });

  test("a repository that the host has disabled does not count as listed", async () => {
    addRepositoryFile("theirs", VENDOR_URL, "enabled=0");
    await dnfHost.settle({ repositories: vendor(), packages: { product: {} } });
    assert.equal(await repositoryFiles(), "base.repo oakum-vendor.repo theirs.repo");
  });

  test("a declared repository that does not answer is not written, and stops no other package", async () => {
    for (const url of [DEAD_URL, "file:///srv/misspelt"]) {
      const output = await dnfHost.failure({ repositories: vendor(url), packages: { good: {} } });
      assert.match(output, /repository vendor: .*Curl error/);
      assert.equal(await repositoryFiles(), "base.repo");
    }
    await assertInstalled("good-1-1");
  });

  test("the host's dead repositories are reported and stop nothing, even with skip_if_unavailable=False", async () => {
    addRepositoryFile("strict", DEAD_URL, "skip_if_unavailable=False");
    addRepositoryFile("lenient", "file:///srv/gone", "skip_if_unavailable=True");
    const output = await dnfHost.output({ packages: { good: {} }, updates: {} });
    assert.match(output, /127.0.0.1:9\/rpms.*connect/i);
    assert.match(output, /file:\/\/\/srv\/gone/);
    await assertInstalled("good-1-1");
  });

  test("a repository that has died offers nothing from its old lists", async () => {
    await dnfHost.sh("cp -r /srv/vendor /tmp/ran-copy");
    addRepositoryFile("theirs", "file:///tmp/ran-copy");
    await dnfHost.dnf("install product-1");
    await dnfHost.sh("rm -r /tmp/ran-copy");
    await dnfHost.apply({ packages: { featured: {} }, updates: { scope: "all" } });
    await assertInstalled("featured-2-1", "product-1-1");
  });

  test("with every repository dead, an install fails with the cause, and a removal still works", async () => {
    await dnfHost.dnf("install fixed");
    addRepositoryFile("base", DEAD_URL);
    assert.match(await dnfHost.failure({ packages: { good: {}, fixed: { state: "absent" } } }), /Curl error/);
    await assertInstalled();
  });

  test("a package comes from the repository with the better priority, though another has a newer one", async () => {
    addRepositoryFile("base", BASE_URL, "priority=1");
    await dnfHost.settle({ repositories: vendor(), packages: { featured: {} } });
    await assertInstalled("featured-2-1");
  });

  test("the exclusions of Kubernetes' own repository file do not stop a pin", async () => {
    addRepositoryFile("kubernetes", VENDOR_URL, "exclude=product");
    for (const version of ["1", "2"]) await dnfHost.settle({ packages: { product: { version } } });
    await assertInstalled("product-2-1");
  });

  test("an extended key replaces the copy in rpm's database", async () => {
    const gpg = "gpg --batch --quiet --passphrase=";
    const exported = async () => `${await dnfHost.sh("gpg --armor --export Ending")}\n`;
    const importedEnd = () =>
      dnfHost.sh(
        "rpm -q --qf '%{DESCRIPTION}\\n' gpg-pubkey | gpg --show-keys --with-colons | grep ^pub | cut -d: -f7",
      );

    await dnfHost.sh(`${gpg} --quick-generate-key Ending rsa2048 sign 1y; gpg --armor --export Ending > /tmp/ran-key`);
    await dnfHost.sh("rpm --import /tmp/ran-key");
    const before = await importedEnd();
    const fingerprint = await dnfHost.sh("gpg --with-colons --list-keys Ending | grep ^fpr | cut -d: -f10");
    await dnfHost.sh(`${gpg} --quick-set-expire ${fingerprint} 3y`);
    await dnfHost.settle({ repositories: { vendor: { url: VENDOR_URL, key: await exported() } } });
    assert.ok(Number(await importedEnd()) > Number(before));
  });

  test("updates take security fixes or all, and leave exclusions, pins and locks", async () => {
    await dnfHost.dnf("install fixed-1 featured-1 excluded-1 pinned-1 held-1");
    await dnfHost.dnf("versionlock add held");
    const packages = { pinned: { version: "1" } };
    await dnfHost.settle({ packages, updates: { exclude: ["exclu*"] } });
    await assertInstalled("excluded-1-1", "featured-1-1", "fixed-2-1", "held-1-1", "pinned-1-1");
    await dnfHost.settle({ packages, updates: { scope: "all", exclude: ["exclu*"] } });
    await assertInstalled("excluded-1-1", "featured-2-1", "fixed-2-1", "held-1-1", "pinned-1-1");
  });

  test("an update that needs an excluded package's update is reported, and stops no other", async () => {
    await dnfHost.dnf("install fixed-1 excluded-1 dependant-1");
    const { stdout, stderr } = await dnfHost.run("apply", { updates: { exclude: ["excluded"] } });
    assert.match(stdout + stderr, /dependant.*needs excluded 2-1, which is excluded from updates/);
    await assertInstalled("dependant-1-1", "excluded-1-1", "fixed-2-1");
  });

  test("an update takes the place of a package that it obsoletes", async () => {
    await dnfHost.dnf("install whole-1 merged.noarch");
    await dnfHost.settle({ updates: {} });
    await assertInstalled("whole-2-1");
  });

  test("an exclusion covers both architectures of a package, and so does an update", async () => {
    await dnfHost.dnf("install libdemo-1-1.x86_64 libdemo-1-1.i686");
    assert.deepEqual(await dnfHost.apply({ updates: { scope: "all", exclude: ["libdemo"] } }), []);
    await dnfHost.settle({ updates: { scope: "all" } });
    await assertInstalled("libdemo-2-1.i686", "libdemo-2-1.x86_64");
  });

  test("a new kernel comes beside the old ones, and the oldest makes room", async () => {
    await dnfHost.dnf("install kernel-1 kernel-2 kernel-3");
    await dnfHost.settle({ updates: { scope: "all" } });
    await assertInstalled("kernel-2-1", "kernel-3-1", "kernel-4-1");
  });

  test("updates in a repository without errata cause a warning, because security fixes cannot be told apart", async () => {
    addRepositoryFile("theirs", VENDOR_URL);
    await dnfHost.dnf("install product-1 fixed-1");
    const warning = /theirs publishes no errata.*product/;
    const output = await dnfHost.output({ updates: {} });
    assert.match(output, warning);
    assert.doesNotMatch(output, /base publishes no errata/);
    await assertInstalled("fixed-2-1", "product-1-1");
    assert.doesNotMatch(await dnfHost.output({ updates: { exclude: ["product"] } }), warning);
    assert.doesNotMatch(await dnfHost.output({ updates: { scope: "all" } }), warning);
    await assertInstalled("fixed-2-1", "product-2-1");
  });
});
