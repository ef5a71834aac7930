// What the suites for real dnf share: a host of each major version, put back to an empty one before each test.
import assert from "node:assert/strict";
import { after, before, beforeEach, describe } from "node:test";
import { startDnfHost } from "./dnf-hosts.js";
import { withRealHosts } from "./hosts.js";
import { localCommands } from "./lab.js";
import { profile } from "./manifests.js";
import { buildRpmRepository, RPM_KEY } from "./rpm-repository.js";

/** The host's own repository. */
export const BASE_URL = "file:///srv/base";

export const repositoryFile = (id, url, ...more) =>
  [`[${id}]`, `name=${id}`, `baseurl=${url}`, "gpgcheck=1", "gpgkey=file:///srv/key.asc", ...more, ""].join("\n");

const RESET = `
rm -rf /var/lib/rpm /var/lib/oakum-agent /var/cache/dnf /var/cache/libdnf5 /etc/yum.repos.d/* /etc/pki/rpm-gpg
rm -rf /etc/dnf/versionlock.toml /tmp/ran-*
: > /etc/dnf/plugins/versionlock.list
rpm --initdb`;

/**
 * Declares a suite once for each major version of dnf. `repositories` maps each folder under /srv to its packages, and
 * the host starts with `base` enabled. `suite` declares the tests, and is given the helpers for the host.
 */
export async function describeOnDnf(title, repositories, suite) {
  const options = await withRealHosts();
  for (const major of [4, 5]) {
    describe(`${title}, on dnf ${major}`, options, () => {
      const run = (verb, spec) => localCommands(on.host).run(verb, profile(spec));
      const on = {
        major,
        run,
        sh: (script) => on.host.sh(script),
        dnf: (args) => on.sh(`dnf --quiet --assumeyes ${args}`),
        apply: (spec) => localCommands(on.host).apply(spec),
        /** Applies, and makes sure that nothing is left to do. Resolves to the changes. */
        async settle(spec) {
          const changes = await on.apply(spec);
          assert.deepEqual(await localCommands(on.host).plan(spec), []);
          return changes;
        },
        /** Resolves to all that a failing apply has printed. */
        async failure(spec) {
          const { code, stdout, stderr } = await run("apply", spec);
          assert.equal(code, 1, stdout + stderr);
          return stdout + stderr;
        },
        /** Resolves to all that a successful apply has printed. */
        async output(spec) {
          const { code, stdout, stderr } = await run("apply", spec);
          assert.equal(code, 0, stdout + stderr);
          return stdout + stderr;
        },
        /** Resolves to every package, as rpm names it but without `.noarch`. */
        async installed() {
          const names = (await on.sh("rpm --query --all")).split("\n");
          const packages = names.filter((name) => name !== "" && !name.startsWith("gpg-pubkey"));
          return packages.map((name) => name.replace(/\.noarch$/, "")).sort();
        },
        /** Resolves to the locks as dnf lists them, each as `NAME VERSION-RELEASE`. */
        async locks() {
          const listing = await on.dnf("'--disablerepo=*' versionlock list");
          const lock = major === 4 ? /^(\S+)-0:(\S+)\.\*$/gm : /^Package name: (\S+)\nevr = (\S+)$/gm;
          return [...listing.matchAll(lock)].map(([, name, version]) => `${name} ${version}`).sort();
        },
      };

      before(async () => {
        on.host = await startDnfHost(major);
        await on.sh(`${RPM_KEY}; gpg --armor --export > /srv/key.asc`);
        on.key = `${await on.sh("cat /srv/key.asc")}\n`;
        for (const [name, packages] of Object.entries(repositories))
          await buildRpmRepository(on.host, `/srv/${name}`, packages);
      });
      beforeEach(async () => {
        await on.sh(RESET);
        on.host.put("/etc/yum.repos.d/base.repo", repositoryFile("base", BASE_URL));
      });
      after(() => on.host?.stop());
      suite(on);
    });
  }
}
