import assert from "node:assert/strict";
import { forgetAgent, Lab, localCommands } from "./lab.js";
import { profile } from "./manifests.js";
import { Repository, Signer } from "./repository.js";

const SECTION = "for-tests";
/** The suffix that `packages` adds for each of the usual states of dpkg: installed, and installed with a hold. */
const STATE_SUFFIXES = { ii: "", hi: " held" };
/** Each test package appends its name to this file when it is configured. */
const SCRIPT_LOG = "/run/scripts-that-ran";

/** One real host with no agent running, whose only source is a repository of small packages. */
export class PackageHost {
  #lab = new Lab();
  /** Maps `NAME=VERSION` to the path of that package on the host. */
  #files = new Map();

  /**
   * Boots the host and builds its repository. `addPackages` is given `add(name, versions, control, options)`, where
   * `versions` are separated by spaces, and `$V` in `control` stands for the version.
   */
  async start(addPackages) {
    const repository = new Repository(await new Signer().make());
    const add = async (name, versions = "1", control = "", { script = "", files, ...options } = {}) => {
      for (const version of versions.split(" ")) {
        const postinst = `#!/bin/sh\necho ${name} >> ${SCRIPT_LOG}\n${script}\n`;
        const file = await repository.add(name, version, {
          control: `Section: ${SECTION}\n${control.replaceAll("$V", version)}${control && "\n"}`,
          files: { "/DEBIAN/postinst": postinst, ...files },
          ...options,
        });
        this.#files.set(`${name}=${version}`, `/srv/test/${file}`);
      }
    };

    const [[host]] = await Promise.all([this.#lab.start(1), addPackages(add)]);
    this.host = host;
    this.local = localCommands(host);
    await forgetAgent(host);

    const sources = Object.values(await repository.publish([host]));
    await host.put("/etc/apt/keyrings/test.asc", sources[0].key);
    const lines = sources.map(({ url, suite }) => `deb [signed-by=/etc/apt/keyrings/test.asc] ${url} ${suite} main\n`);
    await host.put("/etc/apt/sources.list", lines.join(""));
    // A stock host installs recommended packages.
    await host.put("/etc/apt/apt.conf.d/99test", 'APT::Install-Recommends "true";\n');
    // Syncing the disk is most of the time that dpkg takes.
    await host.put("/etc/dpkg/dpkg.cfg.d/test", "force-unsafe-io\n");
    await host.sh("rm -f /etc/apt/apt.conf.d/70debconf; dpkg --add-architecture i386; apt-get update -qq");
  }

  stop = () => this.#lab.stop();

  /** Returns the path on the host of the package `NAME=VERSION`. */
  fileOf = (nameAndVersion) => this.#files.get(nameAndVersion);
  install = (args) => this.host.sh(`apt-get install -qqy ${args}`);

  /** Removes the test packages, their holds, and the agent's state. */
  reset() {
    return this.host.sh(`
      names=$(dpkg-query --show --showformat='\${Section} \${binary:Package}\\n' | sed -n 's/^${SECTION} //p')
      [ -z "$names" ] || dpkg --purge --force-all $names
      apt-mark showhold | xargs --no-run-if-empty apt-mark unhold
      rm -rf /var/lib/oakum-agent ${SCRIPT_LOG}`);
  }

  /** Resolves to the test packages as `NAME=VERSION`, with dpkg's state unless that is a plain "installed". */
  async packages() {
    const format = ["Section", "Package", "Architecture", "Version", "db:Status-Abbrev"].map((field) => `\${${field}}`);
    const output = await this.host.run(["dpkg-query", "--show", `--showformat=${format.join(" ")}\\n`]);
    const rows = output.split("\n").map((line) => line.split(" "));

    // In dpkg's abbreviation, a second letter of `n` or `c` means not installed, or only configuration files left.
    return rows
      .filter(([section, , , , state]) => section === SECTION && !/^.[nc]/.test(state))
      .map(([, name, architecture, version, state]) => {
        const qualifiedName = architecture === "i386" ? `${name}:i386` : name;
        return `${qualifiedName}=${version}${STATE_SUFFIXES[state] ?? ` ${state}`}`;
      });
  }

  scriptsThatRan = async () => (await this.host.sh(`cat ${SCRIPT_LOG} 2>/dev/null || true`)).split("\n");

  /** Resolves to the changes as `ACTION TARGET`, and to the problems as `TARGET: MESSAGE`. */
  async run(verb, packages, more = {}) {
    const { code, stdout, stderr } = await this.local.run(verb, profile({ packages, ...more }));
    assert.ok(stdout, stderr);
    const { changes = [] } = JSON.parse(stdout);

    const [, afterHeading] = stderr.split(/^error: .*\n/m);
    const problems = afterHeading?.trim().split("\n") ?? [];
    if (verb === "apply") assert.equal(code, problems.length > 0 ? 1 : 0, stderr);
    return {
      changes: changes.map(({ action, target }) => `${action} ${target}`).sort(),
      details: changes,
      problems: problems.map((line) => line.replace(/^ *package /, "")).join("\n"),
      warnings: [...stderr.matchAll(/^warning: (.*)/gm)].map(([, warning]) => warning).join("\n"),
    };
  }

  /** Asserts that an apply has no problems, and makes exactly these changes. */
  async settles(packages, changes, more = {}) {
    const result = await this.run("apply", packages, more);
    assert.deepEqual([result.problems, result.changes], ["", changes.toSorted()]);
    return result;
  }

  /** Asserts that an apply fails with this problem, and changes no package, no hold and none of the agent's records. */
  async refuses(packages, problem) {
    const fingerprint = () =>
      this.host.sh(`cat ${SCRIPT_LOG} /var/lib/apt/extended_states 2>/dev/null || true; md5sum /var/lib/dpkg/status
        grep -rhoE '"(heldPackages|pendingRestarts|pendingChecks)":\\[[^]]+|"(replacedFiles|installedPins)":[^,]*|"installing":true' /var/lib/oakum-agent 2>/dev/null || true`);

    const before = await fingerprint();
    const { problems, changes } = await this.run("apply", packages);
    assert.match(problems, problem);
    assert.deepEqual([changes, await fingerprint()], [[], before]);
  }
}
