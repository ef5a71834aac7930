// Today's code opens what release 0.1.0 wrote. test/fixtures/README.md says what the fixtures hold.

import assert from "node:assert/strict";
import { createReadStream, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe } from "node:test";
import { gunzipSync } from "node:zlib";
import { findPostgres } from "../../cli/server/postgres/programs.js";
import { Assignment } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { sha256 } from "../../libs/base/digest.js";
import { packageFile, release } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { readBackup } from "../../libs/store/backup.js";
import { migrations } from "../../libs/store/migrate.js";
import { containerdConfig } from "../../services/node-agent/hub/assignment/containerd-config.js";
import { PAUSE_TAG_MARK } from "../../services/node-agent/shared/managed-files.js";
import { keyringOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { condaEnvironment } from "../support/tool-cache.js";
import { installProgram } from "../support/tools.js";

const fixtures = packageFile("test/fixtures/0.1.0");
const backup = join(fixtures, "oakum.backup");
const manifest = edited(readFileSync(join(fixtures, "manifest.yaml"), "utf8"), "version: 1.33.4", "version: 1.34.3");
const withoutProvider = manifest.slice(manifest.indexOf("\n---\n"));

/** The backup is read here without oakum's code, as an independent account of what the release had stored. */
const rowsOf = (table) =>
  gunzipSync(readFileSync(backup))
    .toString()
    .split("\n")
    .filter((line) => line.startsWith(`${table} `))
    .map((line) => JSON.parse(line.slice(table.length)));
const storedAs = (kind) => rowsOf("resources").filter((row) => row.kind === kind.name);
const lastEventId = Math.max(...rowsOf("events").map(({ id }) => id));

const COMPARED_KINDS = [
  kinds.provider,
  kinds.secret,
  kinds.hostProfile,
  kinds.clusterClass,
  kinds.cluster,
  kinds.machine,
  kinds.machineSet,
  kinds.machinePool,
  kinds.host,
];

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/** The folder of each simulated host, which also holds its agent's state. */
const hostFolders = ({ dataDir }) =>
  readdirSync(join(dataDir, "simulated"), { recursive: true })
    .filter((path) => path.endsWith("system.json"))
    .map((path) => join(dataDir, "simulated", dirname(path)));

/**
 * Returns the state of each host, by its name. A unit's `run` changes when it is restarted. Of the firewall only the
 * open ports are compared, because loading its rules anew disturbs nothing.
 */
function observeHosts(oakum) {
  const entries = hostFolders(oakum).map((folder) => {
    const { hostname, packages, files, units, accounts, sysctls, table } = readJson(join(folder, "system.json"));
    const contents = Object.entries(files)
      .filter(([path]) => !/nft|firewall/.test(path))
      .map(([path, { content, mode }]) => [path, content, mode]);
    const openPorts = [8080, 9100, 5432].filter((port) => new RegExp(`\\b${port}\\b`).test(table ?? ""));
    return [hostname, { folder, packages, contents: contents.sort(), units, accounts, sysctls, openPorts }];
  });
  return Object.fromEntries(entries);
}

/**
 * A real agent asks kubeadm for the pause image's tag, and a simulated one leaves the hub's mark in its place.
 * So this checks that a real one would arrive at the very file that 0.1.0 wrote, and then puts the mark there.
 */
function leavePauseTagOpen(folder) {
  const system = readJson(join(folder, "system.json"));
  const file = system.files["/etc/containerd/config.toml"];
  if (file === undefined) return;
  const config = containerdConfig("", false);
  const tag = system.packages.kubelet.version.startsWith("1.34") ? "3.10.1" : "3.10";
  assert.equal(file.content, sha256(config.replace(PAUSE_TAG_MARK, tag)), "containerd would be restarted");
  file.content = sha256(config);
  writeFileSync(join(folder, "system.json"), JSON.stringify(system));
}

const volumesOf = async (oakum) =>
  Object.fromEntries(
    (await oakum.list("machines")).flatMap(({ metadata, status }) =>
      Object.entries(status.volumes ?? {}).map(([name, { id }]) => [`${metadata.name} ${name}`, id]),
    ),
  );

const providerResources = ({ dataDir }) =>
  readdirSync(join(dataDir, "simulated"), { recursive: true })
    .filter((path) => /\/resources-[^/]*\/./.test(path))
    .sort();

/** Only Postgres 15 opens the data folder. */
async function environmentWithPostgres15() {
  if (await findPostgres("15", console.error).catch(() => undefined)) return {};
  return { PATH: `${join(await condaEnvironment("postgresql-15", ["postgresql=15"]), "bin")}:${process.env.PATH}` };
}

const WAYS_IN = {
  async "the data folder"(oakum) {
    const env = await environmentWithPostgres15();
    const refused = await oakum.run(["up", "--data-dir", oakum.dataDir], "", { ...env, OAKUM_BACKUP_DIR: backup });
    assert.match(refused.stderr, /cannot back the database up before migrating it, so nothing was changed/);

    await oakum.up([], env);
    const beforeUpgrade = join(oakum.dataDir, "backups", `before-upgrade-to-${release()}.backup`);
    const { schema } = await readBackup(createReadStream(beforeUpgrade), keyringOf(oakum));
    assert.ok(schema < migrations.length, "the backup was taken after the migration");
  },
  async "the backup"(oakum) {
    rmSync(join(oakum.dataDir, "postgres"), { recursive: true });
    await oakum.ok(["restore", backup, "--data-dir", oakum.dataDir]);
    await oakum.up();
    const { differences = [] } = await oakum.json(["resume", "--yes"]);
    assert.deepEqual(
      differences.map(({ reason, subject }) => `${reason} ${subject.name}`),
      ["Suspended ann"],
    );
  },
};

function describeWayIn([what, open]) {
  describe(`${what} and the agents' state`, { concurrency: 1 }, () => {
    const oakum = new Oakum();
    const test = sequentialTests(async () => (await oakum.run(["status", "prod"])).stdout);
    let released;

    /** Resolves once every agent has been sent this release's state, and reports that it has reached it. */
    async function waitUntilSettled() {
      await eventually(async () => {
        const observed = observeHosts(oakum);
        for (const host of await oakum.list("hosts")) {
          const { folder } = observed[host.metadata.name];
          // 0.1.0 wrote no such file, and this release's hub sends one with each assignment.
          assert.ok(existsSync(join(folder, "history-mark")), `${host.metadata.name} has no assignment yet`);
          const kept = readFileSync(join(folder, "assignment.binpb"));
          assert.equal(host.status.stateId, Assignment.decode(kept).stateId);
          assert.ok(!host.status.wantsPermit, `${host.metadata.name} asks for a permit`);
          assert.equal(readyOf(host).status, "True", JSON.stringify(readyOf(host)));
        }
      }, 60_000);
      await oakum.converge(withoutProvider.split("\n---\n").find((each) => each.includes("name: shop")));
    }

    before(async () => {
      assert.equal(await installProgram("xz", "xz-utils"), undefined);
      mkdirSync(oakum.dataDir);
      await run(["tar", "--extract", "-f", join(fixtures, "data-folder.tar.xz"), "-C", oakum.dataDir]);
      hostFolders(oakum).forEach(leavePauseTagOpen);
      released = { hosts: observeHosts(oakum), resources: providerResources(oakum) };
      assert.equal(Object.keys(released.hosts).length, storedAs(kinds.machine).length);
      await open(oakum);
    });
    after(() => oakum.server?.stop());

    test("every resource and identity is still there", async () => {
      await waitUntilSettled();
      for (const kind of COMPARED_KINDS) {
        const found = (await oakum.list(kind.plural)).map(({ metadata }) => `${metadata.name} ${metadata.uid}`);
        const expected = storedAs(kind).map(({ name, uid }) => `${name} ${uid}`);
        assert.deepEqual(found.sort(), expected.sort());
      }
      const identities = (await oakum.json(["identity", "list"])).items.map(({ metadata }) => metadata.name);
      assert.deepEqual(identities, ["admin", "ann"]);
      await oakum.waitForOutput(["why", "cluster", "prod"], /cannot be evicted/);
    });

    test("upgrading oakum changes nothing on any host", async () => {
      assert.deepEqual(observeHosts(oakum), released.hosts);
      assert.deepEqual(providerResources(oakum), released.resources);
      const events = await oakum.events();
      const disturbing = events.filter(
        ({ id, reason }) => Number(id) > lastEventId && /Permit|Delet|Replac/.test(reason),
      );
      assert.deepEqual(disturbing, []);
    });

    test("applying the same manifests again changes nothing on any host either", async () => {
      await oakum.applyManifest(withoutProvider);
      await waitUntilSettled();
      assert.deepEqual(observeHosts(oakum), released.hosts);
    });

    test("the upgrade finishes, and replaces only the machine of the rolling group", async () => {
      const volumes = await volumesOf(oakum);
      assert.equal(Object.keys(volumes).length, 3);
      await oakum.converge(manifest);
      const hosts = observeHosts(oakum);
      for (const [name, before] of Object.entries(released.hosts)) {
        if (name.startsWith("prod-apps")) assert.equal(hosts[name], undefined);
        else if (!name.startsWith("prod-")) assert.deepEqual(hosts[name], before);
        else {
          assert.equal(hosts[name].folder, before.folder);
          assert.match(hosts[name].packages.kubelet.version, /^1\.34\.3/);
          assert.deepEqual(hosts[name].units.postgresql, before.units.postgresql);
        }
      }
      assert.equal(Object.keys(hosts).length, Object.keys(released.hosts).length);
      assert.deepEqual(await volumesOf(oakum), volumes);
    });
  });
}

describe("what 0.1.0 wrote in the middle of an upgrade", { concurrency: true }, () => {
  Object.entries(WAYS_IN).forEach(describeWayIn);
});
