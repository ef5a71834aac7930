// Declared repositories beside the host's own sources, against real apt on one host.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, beforeEach, describe, test } from "node:test";
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { eventually } from "../support/eventually.js";
import { localRuns } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { Repository, Signer } from "../support/repository.js";

const SOURCES = "/etc/apt/sources.list.d";
const AGENT_STATE = "/var/lib/oakum-agent";
/** Nothing listens on this port of the host. */
const DEAD_URL = "http://127.0.0.1:9/gone";
const BINARY_KEY = "/usr/share/keyrings/vendor.gpg";
/** Serves /srv on the host. Paths under /moved are redirected to another of its addresses. */
const REDIRECTING_SERVER = `require("http").createServer(({ url }, response) => {
  if (url.startsWith("/moved/")) return response.writeHead(302, { location: "http://127.0.0.2:8080" + url.slice(6) }).end();
  require("fs").readFile("/srv" + url, (error, content) => response.writeHead(error ? 404 : 200).end(content));
}).listen(8080)`;

/** Writes package indexes into a folder, with a signed InRelease that lists them. `indexes` maps paths to content. */
async function writeRelease(folder, signer, head, indexes) {
  let checksums = "";
  for (const [path, content] of Object.entries(indexes)) {
    mkdirSync(join(folder, path, ".."), { recursive: true });
    writeFileSync(join(folder, path), content);
    checksums += ` ${createHash("sha256").update(content).digest("hex")} ${Buffer.byteLength(content)} ${path}\n`;
  }
  const date = new Date(Date.now() - 60_000).toUTCString();
  writeFileSync(join(folder, "InRelease"), await signer.sign(`${head}Date: ${date}\nSHA256:\n${checksums}`));
}

describe("repositories on a host with sources of its own", await withRealHosts("gpg", "gnupg"), () => {
  const lab = new Lab();
  let host;
  let local;
  let vendor;
  let other;
  let strangerKey;

  const tryApply = (spec) => local.run("apply", profile(spec));
  /** Asserts that apt updates its lists without any warning, such as that a source is configured twice. */
  const assertAptWorks = async () => assert.equal(await host.sh("apt-get update -qq --error-on=any 2>&1"), "");
  const countVersionsOf = async (name) => Number(await host.sh(`apt-cache madison ${name} | wc -l`));
  const ownFiles = () => host.sh(`find ${SOURCES} /etc/apt/keyrings -name 'oakum-*' -printf '%f\\n' | sort`);
  const takeDown = (name) => host.sh(`mv /srv/${name} /srv/${name}.down`);
  const bringUp = (name) => host.sh(`mv /srv/${name}.down /srv/${name}`);

  before(async () => {
    [host] = await lab.start(1);
    local = localRuns(host);
    const signer = await new Signer().make();
    strangerKey = await (await new Signer().make()).publicKey();

    const vendorRepository = new Repository(signer);
    for (const version of ["1", "2"]) await vendorRepository.add("tool", version);
    await vendorRepository.add("extra", "1", { suite: "extras" });
    vendor = (await vendorRepository.publish([], "vendor"))["vendor-stable"];
    const indexOf = (suite) =>
      readFileSync(join(vendorRepository.folder, "dists", suite, "main/binary-all/Packages"), "utf8");
    await vendorRepository.publish([host], "vendor");
    // The same folder also serves as a flat repository, and has a suite of two components.
    await writeRelease(await host.outside("/srv/vendor"), signer, "", { Packages: indexOf("stable") });
    const head = "Suite: both\nCodename: both\nArchitectures: all amd64 arm64\nComponents: main extras\n";
    await writeRelease(await host.outside("/srv/vendor/dists/both"), signer, head, {
      "main/binary-all/Packages": indexOf("stable"),
      "extras/binary-all/Packages": indexOf("extras"),
    });

    const otherRepository = new Repository(signer);
    for (const version of ["1", "2"]) await otherRepository.add("gadget", version);
    other = (await otherRepository.publish([host], "other"))["other-stable"];
    await signer.gpg(["--output", await host.outside(BINARY_KEY), "--export"]);
    await host.sh(`chmod -R a+rX /srv/vendor ${BINARY_KEY}; rm -f ${SOURCES}/*; : > /etc/apt/sources.list`);
  });
  after(() => lab.stop());

  test("the agent removes its entry when the host adds its own, and restores it when that one is removed", async () => {
    await lab.convergeProfile({ repositories: { vendor } });
    await host.put(`${SOURCES}/vendor.list`, `deb [signed-by=${BINARY_KEY}] file:/srv/vendor stable main\n`);
    await eventually(async () => assert.equal(await ownFiles(), ""), 60_000);
    await eventually(assertAptWorks);

    await host.sh(`rm ${SOURCES}/vendor.list`);
    await eventually(async () => assert.equal(await ownFiles(), "oakum-vendor.asc\noakum-vendor.sources"), 60_000);
    await eventually(assertAptWorks);
  });

  describe("with no agent", () => {
    before(() => forgetAgent(host));
    beforeEach(() =>
      host.sh(`rm -rf ${AGENT_STATE} ${SOURCES}/* /etc/apt/keyrings/* /var/lib/apt/lists/_*; : > /etc/apt/sources.list
        dpkg --purge tool gadget extra 2>/dev/null`),
    );

    const stanza = (fields) => `Types: deb\nURIs: file:/srv/vendor\nSuites: stable\nComponents: main\n${fields}`;
    const inlineKey = () => `Signed-By:\n${vendor.key.trim().replace(/^$/gm, ".").replace(/^/gm, " ")}\n`;
    const flat = { suite: "", components: [] };

    // Each row has a description, a file's name, its text, and any change to the declared repository.
    const listings = [
      ["on one line", "v.list", () => `deb [signed-by=${BINARY_KEY}] file:/srv/vendor stable main # theirs\n`],
      [
        "with other slashes",
        "../sources.list",
        () => `deb [ signed-by=${BINARY_KEY} ] file:///srv/vendor/ stable main`,
      ],
      [
        "among several URIs and suites",
        "v.sources",
        () => `types: deb\nuris: file:/srv/other\n file:/srv/vendor\nsuites: stable\n# a note\ncomponents: main
signed-by: ${BINARY_KEY}\n\nTypes: deb\nURIs: file:/srv/vendor\nSuites: extras\nComponents: main\nSigned-By: ${BINARY_KEY}\n`,
      ],
      ["with an inline key", "v.sources", () => stanza(inlineKey())],
      ["as a flat repository", "v.list", () => `deb [signed-by=${BINARY_KEY}] file:/srv/vendor ./\n`, flat],
      ["as a flat one with the suite /", "v.list", () => `deb [signed-by=${BINARY_KEY}] file:/srv/vendor/ /\n`, flat],
    ];
    for (const [form, name, text, edit] of listings) {
      test(`a source that the host lists ${form} is used and not doubled`, async () => {
        await host.put(`${SOURCES}/${name}`, text());
        assert.deepEqual(await local.apply({ repositories: { vendor: { ...vendor, ...edit } } }), []);
        assert.equal(await countVersionsOf("tool"), 2);
        assert.equal(await ownFiles(), "");
        await assertAptWorks();
      });
    }

    test("entries that are disabled, commented out or in a backup do not count", async () => {
      const line = `deb [signed-by=${BINARY_KEY}] file:/srv/vendor stable main\n`;
      await host.put(`${SOURCES}/a.sources`, stanza(`Signed-By: ${BINARY_KEY}\nEnabled: false\n`));
      await host.put(`${SOURCES}/b.list`, `  # ${line}`);
      await host.put(`${SOURCES}/c.list.save`, line);
      assert.deepEqual(await local.apply({ repositories: { vendor } }), ["add repository vendor"]);
      assert.equal(await countVersionsOf("tool"), 2);
      await assertAptWorks();
    });

    test("what the host's entry lacks is added with that entry's key and settings", async () => {
      const repositories = { vendor: { ...vendor, suite: "both", components: ["main", "extras"] } };
      const entries = {
        "v.sources": stanza(`Check-Valid-Until: no\n${inlineKey()}`).replace("stable", "both"),
        "v.list": `deb [check-date=no signed-by=${BINARY_KEY}] file:/srv/vendor both main\n`,
        "code.list": `deb-src [signed-by=${BINARY_KEY}] file:/srv/vendor both main\n`,
      };
      for (const [name, text] of Object.entries(entries)) {
        await host.put(`${SOURCES}/${name}`, text);
        await local.apply({ repositories });
        assert.equal(await countVersionsOf("tool"), 2, name);
        assert.equal(await countVersionsOf("extra"), 1, name);
        // The repository has no source code, of which apt warns.
        if (name !== "code.list") await assertAptWorks();
        await host.sh(`rm ${SOURCES}/${name}`);
      }

      await host.put(`${SOURCES}/v.list`, `deb [allow-weak=yes signed-by=${BINARY_KEY}] file:/srv/vendor both main\n`);
      assert.match(
        await local.fails({ repositories }),
        /v.list lists a part of it with allow-weak.*add the rest there/,
      );
      await assertAptWorks();
    });

    test("repositories with one address share an entry, and a bad one among them breaks no other", async () => {
      const both = { ...vendor, suite: "both" };
      const extras = { ...both, url: "file:/srv/vendor/", components: ["extras"], key: "", keyFile: BINARY_KEY };
      const problems = await local.fails({
        repositories: { a: { ...both, key: strangerKey }, b: both, c: extras, d: both },
      });
      assert.match(problems, /repository a: cannot use/);
      assert.equal(await countVersionsOf("tool"), 2);
      assert.equal(await countVersionsOf("extra"), 1);
      await assertAptWorks();

      await local.apply({ repositories: { c: extras } });
      assert.equal(await countVersionsOf("tool"), 0);
      assert.equal(await countVersionsOf("extra"), 1);
    });

    test("a key file works whatever its name, format and mode", async () => {
      await host.put("/etc/apt/keyrings/armoured.gpg", vendor.key);
      await host.sh(`cp ${BINARY_KEY} /etc/apt/keyrings/binary.asc; install -m 600 ${BINARY_KEY} /root/private.gpg`);
      const withKey = (suite, keyFile) => ({ ...vendor, suite, key: "", keyFile });
      const repositories = {
        a: withKey("stable", "/etc/apt/keyrings/armoured.gpg"),
        b: withKey("extras", "/etc/apt/keyrings/binary.asc"),
        c: withKey("both", "/root/private.gpg"),
      };
      await local.apply({ repositories, packages: { extra: {} } });
      assert.deepEqual(await local.apply({ repositories }), []);
      await assertAptWorks();
    });

    test("sources that do not work leave no trace, and stop no install from the others", async () => {
      await host.put("/etc/apt/keyrings/page.asc", "<html>Not found</html>\n");
      const problems = await local.fails({
        repositories: {
          address: { ...vendor, url: DEAD_URL },
          component: { ...vendor, components: ["main", "mian"] },
          key: { ...vendor, key: strangerKey },
          other,
          page: { ...vendor, key: "", keyFile: "/etc/apt/keyrings/page.asc" },
          suite: { ...vendor, suite: "stabel" },
        },
        packages: { gadget: {} },
      });
      assert.match(problems, /repository address: cannot use http:\/\/127.0.0.1:9\/gone stable: .*Connection refused/);
      assert.match(problems, /repository component: .*it has no component mian/);
      assert.match(problems, /repository key: .*(NO_PUBKEY|Missing key)/);
      assert.match(problems, /repository page: its key .* is no OpenPGP key/);
      assert.match(problems, /repository suite: .*does not have a Release file/);
      assert.equal(await host.versionOf("gadget"), "2");
      assert.equal(await ownFiles(), "oakum-other.asc\noakum-other.sources");
      await assertAptWorks();
    });

    test("a bad edit keeps the source that works, also if it is made to the key's file", async () => {
      const keyFile = "/etc/apt/keyrings/other.asc";
      await host.put(keyFile, other.key);
      const withFile = { ...other, key: "", keyFile };
      await local.apply({ repositories: { vendor, other: withFile } });
      await host.put(keyFile, strangerKey);
      const problems = await local.fails({ repositories: { vendor: { ...vendor, url: DEAD_URL }, other: withFile } });
      assert.equal(problems.match(/what worked before stays in use/g).length, 2, problems);
      await assertAptWorks();
      assert.equal(await countVersionsOf("tool"), 2);
      assert.equal(await countVersionsOf("gadget"), 2);
    });

    test("the host's own dead sources are warned of, and stop no install or update", async () => {
      await local.apply({ repositories: { vendor }, packages: { tool: { version: "1" } } });
      await host.put(`${SOURCES}/dead.list`, `deb ${DEAD_URL} stable main\ndeb file:/srv/nowhere ./\n`);
      await host.put(`${SOURCES}/unsigned.list`, "deb file:/srv/other stable main\n");
      const spec = { repositories: { vendor, extras: { ...vendor, suite: "extras" } }, packages: { extra: {} } };
      const { code, stdout, stderr } = await tryApply({ ...spec, updates: { scope: "all" } });
      assert.equal(code, 0, stderr);
      for (const source of [`${DEAD_URL} stable`, "file:/srv/nowhere", "file:/srv/other stable"]) {
        assert.ok(`${stdout}${stderr}`.includes(`cannot read the host's source ${source},`), stdout + stderr);
      }
      assert.equal(await host.versionOf("tool"), "2");
      assert.equal(await host.versionOf("extra"), "1");
    });

    test("a source whose server has a dead port is still read, and a dead one is named after a redirect", async (t) => {
      await host.put("/srv/server.cjs", REDIRECTING_SERVER);
      await host.run(["systemd-run", "--unit=sources", "--service-type=exec", AGENT_PATHS.node, "/srv/server.cjs"]);
      t.after(() => host.run(["systemctl", "stop", "sources"]));
      await eventually(async () => assert.ok(await host.reaches("127.0.0.1", 8080)));

      const repositories = { vendor: { ...vendor, url: "http://127.0.0.1:8080/vendor" } };
      const lines = [
        `deb ${DEAD_URL} stable main`,
        "deb http://ada:secret@127.0.0.3:8080/moved/nowhere/ /",
        "deb cdrom:[Debian GNU/Linux 12 - Official DVD]/ bookworm main",
      ];
      await host.put("/etc/apt/sources.list", `${lines.join("\n")}\n`);
      const { code, stdout, stderr } = await tryApply({ repositories, packages: { tool: {} } });
      assert.equal(code, 0, stderr);
      assert.equal(await host.versionOf("tool"), "2");

      const named = [...stderr.matchAll(/cannot read the host's source (.*?), so/g)].map(([, source]) => source);
      assert.deepEqual(named.sort(), [
        "cdrom://[Debian GNU/Linux 12 - Official DVD] bookworm",
        `${DEAD_URL} stable`,
        "http://127.0.0.3:8080/moved/nowhere",
      ]);
      assert.doesNotMatch(stdout + stderr, /secret/);
    });

    test("an outage of a declared source is reported, removes nothing, and holds back only its own updates", async () => {
      await local.apply({
        repositories: { vendor, other },
        packages: { tool: { version: "1" }, gadget: { version: "1" } },
      });

      await takeDown("vendor");
      try {
        // The source's file is restored, and the source can be renamed, although the agent cannot test it now.
        await host.sh(`rm ${SOURCES}/oakum-vendor.sources`);
        const spec = { repositories: { renamed: vendor, other }, updates: { scope: "all" } };
        for (let run = 0; run < 2; run++) {
          assert.match(
            await local.fails(spec),
            /1 thing .*\n +repository renamed: cannot read file:\/srv\/vendor stable/,
          );
        }
        assert.match(await ownFiles(), /oakum-renamed.sources/);
        assert.equal(await host.versionOf("tool"), "1");
        assert.equal(await host.versionOf("gadget"), "2");
      } finally {
        await bringUp("vendor");
      }
      await local.apply({ repositories: { renamed: vendor, other }, updates: { scope: "all" } });
      assert.equal(await host.versionOf("tool"), "2");
    });

    test("updates are not reported as done while the security source, or every source, is dead", async () => {
      const working = `deb [signed-by=${BINARY_KEY}] file:/srv/other stable main\n`;
      await host.put("/etc/apt/sources.list", `${working}deb ${DEAD_URL} stable-security main\n`);
      assert.match(await local.fails({ updates: {} }), /gone stable-security: updates cannot be looked for without it/);
      await host.put("/etc/apt/sources.list", `deb ${DEAD_URL} stable main\n`);
      assert.match(await local.fails({ updates: {} }), /gone stable: updates cannot be looked for without it/);
      await host.put("/etc/apt/sources.list", working);
      assert.deepEqual(await local.apply({ updates: {} }), []);
    });

    test("a source of release 0.1, with no record of a test, survives an outage and is then accepted unchanged", async () => {
      await local.apply({ repositories: { vendor } });
      const { ownFiles: noted } = JSON.parse(await host.run(["cat", `${AGENT_STATE}/notes.json`]));
      await host.put(`${AGENT_STATE}/notes.json`, JSON.stringify({ ownFiles: noted }));
      await takeDown("vendor");
      await local.fails({ repositories: { vendor } }).finally(() => bringUp("vendor"));
      assert.equal(await ownFiles(), "oakum-vendor.asc\noakum-vendor.sources");
      assert.deepEqual(await local.apply({ repositories: { vendor } }), []);
    });
  });
});
