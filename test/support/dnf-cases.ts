// Runs a suite against real dnf, on one host for each major version. The host is reset before each test.
import assert from "node:assert/strict";
import { after, before, beforeEach, describe } from "node:test";
import { startDnfHost } from "./dnf-hosts.js";
import { withRealHosts } from "./hosts.js";
import { localCommands } from "./lab.js";
import { profile } from "./manifests.js";
import { buildRpmRepository, RPM_KEY } from "./rpm-repository.js";

/** The URL of the repository that the host starts with. */
export const BASE_URL = "file:///srv/base";

/** Returns the text of a `.repo` file. Further arguments are added as lines. */
export const repositoryFile = (id, url, ...more) =>
  [`[${id}]`, `name=${id}`, `baseurl=${url}`, "gpgcheck=1", "gpgkey=file:///srv/key.asc", ...more, ""].join("\n");

const RESET_SCRIPT = `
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
      const run = (verb, spec) => localCommands(helpers.host).run(verb, profile(spec));
      const helpers = {
        major,
        run,
        sh: (script) => helpers.host.sh(script),
        dnf: (args) => helpers.sh(`dnf --quiet --assumeyes ${args}`),
        apply: (spec) => localCommands(helpers.host).apply(spec),
        /** Applies a spec, and asserts that nothing is left to do. Resolves to the changes. */
        async settle(spec) {
          const changes = await helpers.apply(spec);
          assert.deepEqual(await localCommands(helpers.host).plan(spec), []);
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
          const names = (await helpers.sh("rpm --query --all")).split("\n");
          const packages = names.filter((name) => name !== "" && !name.startsWith("gpg-pubkey"));
          return packages.map((name) => name.replace(/\.noarch$/, "")).sort();
        },
        /** Resolves to the locks as dnf lists them, each as `NAME VERSION-RELEASE`. */
        async locks() {
          const listing = await helpers.dnf("'--disablerepo=*' versionlock list");
          const lockPattern = major === 4 ? /^(\S+)-0:(\S+)\.\*$/gm : /^Package name: (\S+)\nevr = (\S+)$/gm;
          return [...listing.matchAll(lockPattern)].map(([, name, version]) => `${name} ${version}`).sort();
        },
      };

      before(async () => {
        helpers.host = await startDnfHost(major);
        await helpers.sh(`${RPM_KEY}; gpg --armor --export > /srv/key.asc`);
        helpers.key = `${await helpers.sh("cat /srv/key.asc")}\n`;
        for (const [name, packages] of Object.entries(repositories)) {
          await buildRpmRepository(helpers.host, `/srv/${name}`, packages);
        }
      });
      beforeEach(async () => {
        await helpers.sh(RESET_SCRIPT);
        helpers.host.put("/etc/yum.repos.d/base.repo", repositoryFile("base", BASE_URL));
      });
      after(() => helpers.host?.stop());
      suite(helpers);
    });
  }
}
