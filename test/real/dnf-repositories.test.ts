// Repositories and updates on real dnf 4 and dnf 5, with real signed rpms.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BASE_URL, describeOnDnf, repositoryFile } from "../support/dnf-cases.js";

const fix = (id, ...tags) => [id, { tags, security: true }];
const kernel = (version) => [`kernel ${version}-1`, { tags: ["Provides: installonlypkg(kernel)"] }];

const REPOSITORIES = {
  base: [
    "good 1-1",
    "featured 1-1",
    "featured 2-1",
    ...["fixed", "excluded", "pinned", "held"].flatMap((name) => [`${name} 1-1`, fix(`${name} 2-1`)]),
    "dependant 1-1",
    fix("dependant 2-1", "Requires: excluded >= 2"),
    "merged 1-1",
    "whole 1-1",
    fix("whole 2-1", "Obsoletes: merged < 2"),
    ...[1, 2, 3, 4].map(kernel),
    ...["libdemo 1-1", "libdemo 2-1"].flatMap((id) => ["x86_64", "i686"].map((arch) => [id, { arch }])),
  ],
  vendor: ["product 1-1", "product 2-1", "featured 3-1"],
};

const VENDOR_URL = "file:///srv/vendor";
/** Nothing listens there. */
const DEAD_URL = "http://127.0.0.1:9/rpms";

await describeOnDnf("repositories and updates", REPOSITORIES, (on) => {
  const has = async (...expected) => assert.deepEqual(await on.installed(), expected);
  const list = (id, ...more) => on.host.put(`/etc/yum.repos.d/${id}.repo`, repositoryFile(id, ...more));
  const files = () => on.sh("cd /etc/yum.repos.d; echo *");
  const vendor = (url = VENDOR_URL) => ({ vendor: { url, key: on.key } });

  test("a declared repository is added with its key, and goes when it is no longer declared", async () => {
    await on.settle({ repositories: vendor(), packages: { product: {} } });
    await has("product-2-1");
    await on.settle({});
    assert.equal(await files(), "base.repo");
  });

  test("a repository that the host lists is used and not doubled, however it is spelt", async () => {
    const spellings = [
      repositoryFile("theirs", VENDOR_URL),
      repositoryFile("theirs", `${VENDOR_URL}/`).replace("baseurl=", "baseurl = "),
      repositoryFile("theirs", `file:///srv/gone\n  ${VENDOR_URL}`),
    ];
    for (const text of spellings) {
      on.host.put("/etc/yum.repos.d/theirs.repo", text);
      await on.settle({ repositories: vendor(), packages: { product: {} } });
      assert.equal(await files(), "base.repo theirs.repo", text);
    }
    await has("product-2-1");
  });

  test("a repository that the host has disabled does not count as listed", async () => {
    list("theirs", VENDOR_URL, "enabled=0");
    await on.settle({ repositories: vendor(), packages: { product: {} } });
    assert.equal(await files(), "base.repo oakum-vendor.repo theirs.repo");
  });

  test("a declared repository that does not answer is not written, and stops no other package", async () => {
    for (const url of [DEAD_URL, "file:///srv/misspelt"]) {
      const said = await on.failure({ repositories: vendor(url), packages: { good: {} } });
      assert.match(said, /repository vendor: .*Curl error/);
      assert.equal(await files(), "base.repo");
    }
    await has("good-1-1");
  });

  test("the host's dead repositories are named and stop nothing, even one that asks to", async () => {
    list("strict", DEAD_URL, "skip_if_unavailable=False");
    list("lenient", "file:///srv/gone", "skip_if_unavailable=True");
    const said = await on.output({ packages: { good: {} }, updates: {} });
    assert.match(said, /127.0.0.1:9\/rpms.*connect/i);
    assert.match(said, /file:\/\/\/srv\/gone/);
    await has("good-1-1");
  });

  test("a repository that has died offers nothing from its old lists", async () => {
    await on.sh("cp -r /srv/vendor /tmp/ran-copy");
    list("theirs", "file:///tmp/ran-copy");
    await on.dnf("install product-1");
    await on.sh("rm -r /tmp/ran-copy");
    await on.apply({ packages: { featured: {} }, updates: { scope: "all" } });
    await has("featured-2-1", "product-1-1");
  });

  test("with every repository dead, an install fails with the cause, and a removal still works", async () => {
    await on.dnf("install fixed");
    list("base", DEAD_URL);
    assert.match(await on.failure({ packages: { good: {}, fixed: { state: "absent" } } }), /Curl error/);
    await has();
  });

  test("a package comes from the repository with the better priority, though another has a newer one", async () => {
    list("base", BASE_URL, "priority=1");
    await on.settle({ repositories: vendor(), packages: { featured: {} } });
    await has("featured-2-1");
  });

  test("the exclusions of Kubernetes' own repository file do not stop a pin", async () => {
    list("kubernetes", VENDOR_URL, "exclude=product");
    for (const version of ["1", "2"]) await on.settle({ packages: { product: { version } } });
    await has("product-2-1");
  });

  test("an extended key replaces the copy in rpm's database", async () => {
    const gpg = "gpg --batch --quiet --passphrase=";
    const exported = async () => `${await on.sh("gpg --armor --export Ending")}\n`;
    const importedEnd = () =>
      on.sh("rpm -q --qf '%{DESCRIPTION}\\n' gpg-pubkey | gpg --show-keys --with-colons | grep ^pub | cut -d: -f7");
    await on.sh(`${gpg} --quick-generate-key Ending rsa2048 sign 1y; gpg --armor --export Ending > /tmp/ran-key`);
    await on.sh("rpm --import /tmp/ran-key");
    const before = await importedEnd();
    const fingerprint = await on.sh("gpg --with-colons --list-keys Ending | grep ^fpr | cut -d: -f10");
    await on.sh(`${gpg} --quick-set-expire ${fingerprint} 3y`);
    await on.settle({ repositories: { vendor: { url: VENDOR_URL, key: await exported() } } });
    assert.ok(Number(await importedEnd()) > Number(before));
  });

  test("updates take security fixes or all, and leave exclusions, pins and locks", async () => {
    await on.dnf("install fixed-1 featured-1 excluded-1 pinned-1 held-1");
    await on.dnf("versionlock add held");
    const packages = { pinned: { version: "1" } };
    await on.settle({ packages, updates: { exclude: ["exclu*"] } });
    await has("excluded-1-1", "featured-1-1", "fixed-2-1", "held-1-1", "pinned-1-1");
    await on.settle({ packages, updates: { scope: "all", exclude: ["exclu*"] } });
    await has("excluded-1-1", "featured-2-1", "fixed-2-1", "held-1-1", "pinned-1-1");
  });

  test("an update that needs an excluded package's is named, and stops no other", async () => {
    await on.dnf("install fixed-1 excluded-1 dependant-1");
    const { stdout, stderr } = await on.run("apply", { updates: { exclude: ["excluded"] } });
    assert.match(stdout + stderr, /dependant.*needs excluded 2-1, which is excluded from updates/);
    await has("dependant-1-1", "excluded-1-1", "fixed-2-1");
  });

  test("an update takes the place of a package that it obsoletes", async () => {
    await on.dnf("install whole-1 merged.noarch");
    await on.settle({ updates: {} });
    await has("whole-2-1");
  });

  test("an exclusion covers both architectures of a package, and so does an update", async () => {
    await on.dnf("install libdemo-1-1.x86_64 libdemo-1-1.i686");
    assert.deepEqual(await on.apply({ updates: { scope: "all", exclude: ["libdemo"] } }), []);
    await on.settle({ updates: { scope: "all" } });
    await has("libdemo-2-1.i686", "libdemo-2-1.x86_64");
  });

  test("a new kernel comes beside the old ones, and the oldest makes room", async () => {
    await on.dnf("install kernel-1 kernel-2 kernel-3");
    await on.settle({ updates: { scope: "all" } });
    await has("kernel-2-1", "kernel-3-1", "kernel-4-1");
  });

  test("updates that wait in a repository without errata are named, as none can be known for a security fix", async () => {
    list("theirs", VENDOR_URL);
    await on.dnf("install product-1 fixed-1");
    const warning = /theirs publishes no errata.*product/;
    const said = await on.output({ updates: {} });
    assert.match(said, warning);
    assert.doesNotMatch(said, /base publishes no errata/);
    await has("fixed-2-1", "product-1-1");
    assert.doesNotMatch(await on.output({ updates: { exclude: ["product"] } }), warning);
    assert.doesNotMatch(await on.output({ updates: { scope: "all" } }), warning);
    await has("fixed-2-1", "product-2-1");
  });
});
