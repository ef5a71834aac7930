// The server's packages on blank hosts, from the first install to the purge, by the manual's commands. The .rpm meets
// real rpm and dnf on a Debian host that calls itself Rocky Linux.

import assert from "node:assert/strict";
import { copyFileSync, cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { after, before, describe } from "node:test";
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { packageFile, release } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { SERVER_PATHS } from "../../libs/server-package/layout.js";
import { AS_ROCKY } from "../support/dnf-hosts.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { hostScratch, withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { oneFileNode } from "../support/node-builds.js";
import { readyStateOf } from "../support/oakum.js";
import { buildRpmRepository, RPM_KEY } from "../support/rpm-repository.js";
import { sequentialTests } from "../support/sequential-tests.js";

const NEWER_RELEASE = "9.0.0";
const NEWER_NODE = 24;
const TIMEOUT_MS = 120_000;
const { data, settings } = SERVER_PATHS;

const FORMATS = {
  deb: {
    async prepare() {},
    install: "apt-get install --yes",
    downgrade: "apt-get install --yes --allow-downgrades",
    remove: "apt-get remove --yes",
    purge: "apt-get purge --yes",
  },
  rpm: {
    /** rpm does not know what dpkg has installed, so packages without files stand for those programs. */
    async prepare(host, files) {
      await host.install("dnf", "rpm", "createrepo-c", "gnupg", "postgresql");
      await host.sh(`${AS_ROCKY}\n${RPM_KEY}`);
      const requires = (await run(["rpm", "--query", "--package", "--requires", ...files])).split("\n");
      const tags = requires.filter((name) => /^(lib|\/)/.test(name)).map((name) => `Provides: ${name}`);
      const programs = ["postgresql-server 15-1", "systemd 252-1", "findutils 4-1", "rpm-build 4-1", "util-linux 2-1"];
      await buildRpmRepository(host, "/srv/rpms", [["libraries 1-1", { tags }], ...programs]);
      await host.put("/etc/yum.repos.d/test.repo", "[test]\nbaseurl=file:///srv/rpms\ngpgcheck=0\n");
    },
    install: "dnf install --assumeyes",
    downgrade: "dnf downgrade --assumeyes",
    remove: "dnf remove --assumeyes --noautoremove",
  },
};

/** Returns the command of a copy of oakum that is a later release, with one more migration. */
function makeNewerRelease() {
  const root = hostScratch();
  for (const path of ["package.json", "dist", "examples"])
    cpSync(packageFile(path), join(root, path), { recursive: true });
  symlinkSync(packageFile("node_modules"), join(root, "node_modules"));

  const editFile = (path, from, to) => writeFileSync(path, edited(readFileSync(path, "utf8"), from, to));
  for (const path of ["package.json", "dist/oakum-agent.cjs"])
    editFile(join(root, path), `"${release()}"`, `"${NEWER_RELEASE}"`);

  const endOfMigrations = /(?<=var migrations = \[[^\]]*)\]/;
  const chunks = readdirSync(join(root, "dist/cli/bundled")).map((name) => join(root, "dist/cli/bundled", name));
  const chunk = chunks.find((path) => readFileSync(path, "utf8").includes("var migrations = ["));
  editFile(chunk, endOfMigrations, ', "create table oakum.added (id int)"]');
  return join(root, "dist/cli/main.js");
}

/** Takes the agent and its Node off a host. apt keeps its way to the lab's mirror. */
async function makeBlank(host) {
  await host.install("curl");
  await forgetAgent(host);
  await host.sh(`mv ${AGENT_PATHS.mirrorCa} /etc/apt/mirror.crt
    sed -i 's|${AGENT_PATHS.mirrorCa}|/etc/apt/mirror.crt|' /etc/apt/apt.conf.d/50oakum
    rm -r /usr/lib{,exec}/oakum-agent /etc/oakum-agent ${AGENT_PATHS.command} ${AGENT_PATHS.unit}
    systemctl daemon-reload`);
  assert.equal(await host.sh("find / -xdev -name node -type f"), "");
}

const motd = (content) => profile({ files: { "/etc/motd": { content } } });
const needsRealHosts = await withRealHosts("rpmbuild", "rpm");

function describeFormat(format, { prepare, install, downgrade, remove, purge }) {
  describe(`the server's .${format}`, needsRealHosts, () => {
    const lab = new Lab();
    let server;
    let other;
    let masterKey;
    const test = sequentialTests(() => server.sh("journalctl --unit=oakum-server --lines=40 --output=cat"));

    const unitProperty = (name) => server.sh(`systemctl show --value --property=${name} oakum-server`);
    const addSettings = (...lines) => server.run(["tee", "--append", settings], `${lines.join("\n")}\n`);
    const printedCommand = (name) => server.sh(`oakum token create --name ${name} --profile web`);
    const waitUntilConverged = (name) =>
      eventually(async () => {
        const host = JSON.parse(await server.sh(`oakum get host ${name} -o json`));
        assert.match(readyStateOf(host), /^Converged/);
      }, TIMEOUT_MS);

    /** Asserts that the server still manages the other host. */
    async function assertManages(content) {
      await server.run(["oakum", "apply", "-f", "-"], motd(content));
      await eventually(async () => assert.equal(await other.sh("cat /etc/motd"), content), TIMEOUT_MS);
    }

    before(async () => {
      const folder = hostScratch();
      const files = ["first", "newer"].map((name) => join(folder, `${name}.${format}`));
      await lab.ok(["server-package", files[0], "--allow-unsupported-node"]);
      await run([await oneFileNode(NEWER_NODE), makeNewerRelease(), "server-package", files[1]]);

      [server, other] = await lab.start(2);
      for (const host of [server, other]) await makeBlank(host);
      await prepare(server, files);
      for (const file of files) copyFileSync(file, await server.outside(join("/srv", basename(file))));
    });
    after(() => lab.stop());

    test("leaves an installation that was started by hand alone", async () => {
      await server.put(`${data}/client.yaml`, "");
      const output = await server.sh(`${install} /srv/first.${format} 2>&1`);
      assert.match(output, /already holds an installation, so oakum-server.service has not been started/);
      assert.equal(await unitProperty("UnitFileState"), "disabled");
      assert.equal(await server.sh(`stat -c %U ${data}; ls ${data}`), "root\nclient.yaml");
      await server.sh(`${purge ?? remove} oakum-server; rm -r ${data}; userdel oakum-server`);
    });

    test("starts when it is installed, under its own account, for root's commands and on loopback only", async () => {
      assert.match(await server.sh(`${install} /srv/first.${format} 2>&1`), /oakum is ready on 127.0.0.1:7443/);
      await server.sh("oakum status; oakum doctor");
      assert.equal(await server.sh(`stat -c '%U %a' ${data} ${settings}`), "oakum-server 700\nroot 600");
      assert.equal(await server.sh(`ps -o user:20= -p ${await unitProperty("MainPID")}`), "oakum-server");
      assert.match(
        await server.sh("readlink /proc/$(pgrep -ou oakum-server postgres)/exe"),
        /^\/usr\/lib\/postgresql\//,
      );
      assert.equal(await other.reaches(server.address, 7443), false);

      const asNobody = await server.try(["runuser", "--user=nobody", "--", "oakum", "status"]);
      assert.match(asNobody.stderr, /use sudo/);
      masterKey = await server.sh(`cat ${data}/master.key`);
    });

    test("fails to start on a wrong setting, says why, and does not try again", async () => {
      await addSettings("OAKUM_BACKUP_EVERY=often");
      assert.notEqual((await server.try(["systemctl", "restart", "oakum-server"])).code, 0);
      assert.match(await unitProperty("StatusText"), /^error: OAKUM_BACKUP_EVERY is "often"; write a duration/);
      assert.equal(await unitProperty("ActiveState"), "failed");
      await server.sh(`sed -i /=often/d ${settings}`);
    });

    test("enrols another host once its settings open it, and that host converges", async () => {
      await addSettings("OAKUM_LISTEN=0.0.0.0:7443", `OAKUM_ADVERTISE=${server.address}`);
      await server.sh("systemctl restart oakum-server");
      await server.run(["oakum", "apply", "-f", "-"], motd("enrolled"));
      await other.sh(await printedCommand("other"));
      await waitUntilConverged("other");
      assert.equal(await other.sh("cat /etc/motd"), "enrolled");
    });

    test("is back after a reboot", async () => {
      await server.reboot();
      assert.equal(await unitProperty("ActiveState"), "active");
      await assertManages("rebooted");
    });

    test("keeps its data and settings through an upgrade, and backs up before it migrates", async () => {
      assert.match(await server.sh(`${install} /srv/newer.${format} 2>&1`), /oakum is ready on/);
      const findings = await server.sh("oakum doctor || true");
      assert.match(findings, new RegExp(`^ok +release +${NEWER_RELEASE}$`, "m"));
      assert.match(findings, new RegExp(`^ok +Node.js +the server runs on ${NEWER_NODE}\\.`, "m"));
      await server.sh(`test -s ${data}/backups/before-upgrade-to-${NEWER_RELEASE}.backup`);
      await assertManages("upgraded");
    });

    test("shares its host with the agent's package, which gets the server's Node", async () => {
      await server.sh(await printedCommand("itself"));
      await waitUntilConverged("itself");
      assert.match(await server.sh(`${AGENT_PATHS.node} --version`), new RegExp(`^v${NEWER_NODE}\\.`));

      await server.sh(`${purge ?? remove} oakum-agent; oakum status`);
      await server.sh("oakum delete host itself --yes");
      await server.sh(await printedCommand("again"));
      await waitUntilConverged("again");
    });

    test("takes a scheduled backup, which restores it after the data folder is lost", async () => {
      await server.sh("install -d -o oakum-server -m 0700 /srv/backups");
      await addSettings("OAKUM_BACKUP_EVERY=5s", "OAKUM_BACKUP_DIR=/srv/backups");
      await server.sh("systemctl restart oakum-server");
      const backup = await eventually(() => server.sh("ls /srv/backups/*.backup | tail -n 1"), TIMEOUT_MS);
      await server.sh(`cp ${backup} /root/oakum.backup; cp ${data}/master.key /root/`);

      // This is the state of a new machine on which the package has just been installed.
      await server.sh(`systemctl stop oakum-server; rm -r ${data}; systemctl start oakum-server`);
      assert.doesNotMatch(await server.sh("oakum get hosts"), /other/);

      await server.sh(`cd /root
        systemctl stop oakum-server
        mv ${data} ${data}.old
        install -D -m 0600 master.key ${data}/master.key
        oakum restore oakum.backup
        systemctl start oakum-server
        oakum resume --yes`);
      await assertManages("restored");
    });

    test("keeps the data, the key and the backups when it is removed, and gives the command back to the agent", async () => {
      await server.sh(`${remove} oakum-server`);
      assert.equal((await server.try(["pgrep", "--uid", "oakum-server"])).code, 1);
      assert.match(await server.sh("oakum --help"), /The commands of oakum that run on a host/);
      if (purge) await server.sh(`${purge} oakum-server`);

      await server.sh(`test ! -e ${SERVER_PATHS.program}; test ! -e ${settings}; ls /srv/backups/*.backup`);
      assert.equal(await server.sh(`cat ${data}/master.key`), masterKey);
    });

    test("finds its data when it is installed again, after the agent's package", async () => {
      await server.sh(`${install} /srv/newer.${format}`);
      assert.match(await server.sh("oakum get hosts"), /^other /m);
    });

    test("goes back to the earlier package, which runs on the migrated database", async () => {
      assert.match(await server.sh(`${downgrade} /srv/first.${format} 2>&1`), /oakum is ready on/);
      assert.equal(await server.sh("oakum --version"), release());
      assert.match(await server.sh("oakum get hosts"), /^other /m);
    });
  });
}

for (const [format, commands] of Object.entries(FORMATS)) describeFormat(format, commands);
