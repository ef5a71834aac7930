// Backups of a simulated cluster, through the real services, agents and database. The tests build on each other.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, before } from "node:test";
import { inflateRawSync } from "node:zlib";
import connect from "postgres";
import { EtcdBackup, HubServiceService, NodeAction } from "../../libs/api/index.js";
import { kinds, referenceTo } from "../../libs/api/kinds.js";
import { sha256 } from "../../libs/base/digest.js";
import { Connection } from "../../libs/rpc/client.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { EtcdBackups } from "../../libs/server/etcd-backups.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { restoreInstallation } from "../../libs/server/installation/restore.js";
import { migrate, migrations } from "../../libs/store/migrate.js";
import { Store } from "../../libs/store/store.js";
import { create } from "../../libs/store/writes.js";
import { asSnapshot } from "../../services/node-agent/agent/kubernetes/backups/simulated.js";
import { fetchSnapshot, sendSnapshot } from "../../services/node-agent/agent/kubernetes/backups/transfer.js";
import { eventually, scratch } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const oakum = new Oakum();
const folder = scratch();
const signal = AbortSignal.timeout(600_000);
const SECRET = "the-database-password";
const LARGE = asSnapshot(SECRET + randomBytes(1_500_000).toString("hex"));
const CA_KEY = Buffer.from("the-key-of-the-ca");
const SENT_FILES = { "pki/ca.key": CA_KEY, "../elsewhere": Buffer.from("x") };
const keyFile = () => readFileSync(join(oakum.dataDir, "master.key"), "utf8");
const PROVIDER = resource("Provider", "lab", { type: "simulated" });
const CLASS = resource("ClusterClass", "k", { provisioner: "kubeadm", controlPlane: { machine: { provider: "lab" } } });
const cluster = (name, address, policy = {}) =>
  resource("Cluster", name, {
    class: "k",
    version: "1.33.4",
    endpoint: { address },
    backup: { every: "0s", keep: 2, ...policy },
  });
const whole = async (pieces) => Buffer.concat(await Readable.from(pieces).toArray());
const rows = async () => (await store.sql`select name from oakum.etcd_backups order by name`).map(({ name }) => name);
let postgres;
let store;
let backups;
let prod;

/** The agent of a host that answers no operation itself, so that the test can. */
async function strayAgent(name, clusterName) {
  const host = create(kinds.host, { metadata: { project: "default", name, labels: { "oakum/cluster": clusterName } } });
  await store.commit({ writes: [host] });
  const { authority } = await openInstallation(store, new Keyring(keyFile, ""));
  const credentials = authority.issue({ type: "agent", ...host.resource.metadata });
  return async (work) => {
    const connection = new Connection(oakum.server.address, credentials);
    return work(connection.stub(HubServiceService)).finally(() => connection.close());
  };
}

function openOperation(host, name) {
  const metadata = { project: "default", name: `${host}.${name}`, owner: referenceTo(kinds.cluster, prod) };
  const node = { action: NodeAction.SNAPSHOT, snapshot: { backup: { name }, keep: 9 } };
  return store.commit({ writes: [create(kinds.operation, { metadata, spec: { host, node } })] });
}

before(async () => {
  postgres = await startPostgres();
  const url = await postgres.newDatabase();
  await oakum.up(["--database-url", url]);
  store = await Store.open(url);
  await oakum.converge(documents(PROVIDER, CLASS, cluster("prod", "192.0.2.1"), cluster("test", "192.0.2.2")));
  prod = await store.get(kinds.cluster, "default", "prod");
  backups = new EtcdBackups(store.sql, new Keyring(keyFile, ""));
});
after(async () => {
  await oakum.server.stop();
  await store.close();
  await postgres.stop();
});

test("backups are taken, pruned, listed, exported and restored", async () => {
  const taken = await Promise.all([1, 2, 3].map(() => oakum.ok(["cluster", "backup", "prod"])));
  assert.equal(new Set(taken.map(({ stdout }) => stdout)).size, 3);
  const { items } = await oakum.json(["cluster", "backups", "prod"]);
  assert.equal(items.length, 2);
  const path = join(folder, "plain.db");
  await oakum.ok(["cluster", "export-backup", "prod", path]);
  assert.deepEqual([sha256(readFileSync(path)), statSync(path).mode & 0o777], [items[0].sha256, 0o600]);

  const [foreign, unasked] = await Promise.all([
    oakum.run(["cluster", "restore", "test", "--from", items[0].name, "--yes"]),
    oakum.run(["cluster", "restore", "prod"]),
  ]);
  assert.match(foreign.stderr, /test has no backup .* another cluster's would not fit its keys/);
  assert.match(unasked.stderr, /nothing was restored.*pass --yes/);
  const { stdout } = await oakum.ok(["cluster", "restore", "prod", "--from", items[1].name, "--yes"]);
  assert.equal(stdout, `prod is restored to the backup ${items[1].name}\n`);
  const events = await store.sql`select distinct reason from oakum.events where reason ~ '^(Back|Restor)' order by 1`;
  assert.equal(
    events.map(({ reason }) => reason).join(),
    "BackedUp,BackupRead,BackupRequested,RestoreRequested,Restored",
  );
});

test("an agent reaches a backup only for its own operation, and half of one leaves nothing", async () => {
  const own = await strayAgent("own", "prod");
  const foreign = await strayAgent("foreign", "test");
  const before = await rows();
  await openOperation("own", "large");
  await openOperation("foreign", "large");
  const refusal = { reason: "NO_OPERATION" };
  await assert.rejects(sendSnapshot(foreign, "large", [LARGE], signal), refusal);
  await assert.rejects(sendSnapshot(own, "another", [LARGE], signal), refusal);
  await assert.rejects(fetchSnapshot(own, before[0], assert.fail, signal), refusal);

  await assert.rejects(sendSnapshot(own, "large", [LARGE.subarray(0, -512)], signal), /cut short or damaged/);
  await eventually(async () => assert.deepEqual(await rows(), before));
  const damaged = Buffer.from(LARGE).fill(0, 100, 101);
  const draft = EtcdBackup.fromPartial({ name: "damaged" });
  await assert.rejects(backups.write(prod.metadata.uid, draft, [damaged]), /cut short or damaged/);
  assert.deepEqual(await rows(), before);

  for (let repeat = 0; repeat < 2; repeat++) await sendSnapshot(own, "large", [LARGE], signal, SENT_FILES);
  assert.ok(LARGE.equals(await whole(backups.read(prod.metadata.uid, "large"))));
  await assert.rejects(fetchSnapshot(own, "large", assert.fail, signal), refusal);
});

test("they open with the new master key alone after a rotation, also in a restored installation", async () => {
  await oakum.ok(["master-key", "add", "--data-dir", oakum.dataDir]);
  await eventually(() => oakum.ok(["master-key", "rotate"]));
  const path = join(folder, "oakum.backup");
  await oakum.ok(["backup", path]);
  const newKey = keyFile().trim().split("\n").at(-1);
  const sql = connect(await postgres.newDatabase(), { onnotice: false });
  const keyring = new Keyring(() => newKey, "");
  try {
    await restoreInstallation(sql, createReadStream(path), keyring, "test");
    assert.ok(LARGE.equals(await whole(new EtcdBackups(sql, keyring).read(prod.metadata.uid, "large"))));
    const keyFiles = await new EtcdBackups(sql, keyring).readKeyFiles(prod.metadata.uid, "large");
    assert.deepEqual(keyFiles, { "pki/ca.key": CA_KEY });
  } finally {
    await sql.end();
  }
});

test("the cluster's keys are sealed with a backup, and exported with it", async () => {
  const [{ sealed_files: sealed }] = await store.sql`select sealed_files from oakum.etcd_backups where name = 'large'`;
  assert.ok(!sealed.includes(CA_KEY));
  const keys = join(folder, "keys");
  const args = ["cluster", "export-backup", "prod", join(folder, "large.db"), "--keys", keys];
  await oakum.ok(args);
  assert.deepEqual(readdirSync(keys, { recursive: true }), ["pki", "pki/ca.key"]);
  assert.deepEqual(readFileSync(join(keys, "pki/ca.key")), CA_KEY);
  assert.equal(statSync(join(keys, "pki/ca.key")).mode & 0o777, 0o600);
  assert.match((await oakum.run(args)).stderr, /is not empty, and might hold another cluster's keys/);
});

test("a stored backup shows nothing, and any change of it is found", async () => {
  const { sql } = store;
  const [{ id }] = await sql`select id from oakum.etcd_backups where name = 'large'`;
  const pieces = await sql`select sealed from oakum.etcd_backup_pieces where backup_id = ${id} order by position`;
  assert.equal(pieces.length, 6);
  assert.throws(() => inflateRawSync(pieces[0].sealed));
  assert.ok(!pieces[0].sealed.includes(SECRET));
  const changes = {
    "its piece 1 does not open":
      "update oakum.etcd_backup_pieces set sealed = set_bit(sealed, 900, 1 - get_bit(sealed, 900)) where position = 1",
    "its piece 2 does not open":
      "update oakum.etcd_backup_pieces p set sealed = (select sealed from oakum.etcd_backup_pieces where position = 3) where position = 2",
    "a piece is missing": "delete from oakum.etcd_backup_pieces where position = 5",
    "its key does not open": "update oakum.etcd_backups set cluster_uid = 'other' where name = 'large'",
  };
  for (const [finding, statement] of Object.entries(changes)) {
    const attempt = sql.begin(async (transaction) => {
      await transaction.unsafe(statement);
      const uid = statement.includes("other") ? "other" : prod.metadata.uid;
      await whole(new EtcdBackups(transaction, new Keyring(keyFile, "")).read(uid, "large"));
    });
    await assert.rejects(attempt, { message: `the backup large is damaged: ${finding}; use another` });
  }
  await sql.unsafe(changes["a piece is missing"]);
  const path = join(folder, "damaged.db");
  assert.match((await oakum.run(["cluster", "export-backup", "prod", path])).stderr, /large is damaged/);
  assert.ok(!existsSync(path));
});

const listed = async (...args) => (await oakum.json(["cluster", "backups", ...args])).items;
const namesOf = (items) => items.map(({ name }) => name);

test("a deleted cluster's backups are kept for 30 days, and can be listed and exported", async () => {
  const before = await listed("prod");
  await oakum.deleteCluster("prod");
  await backups.sweep(3_600_000);
  const after = await listed("prod");
  assert.deepEqual(namesOf(after), namesOf(before));
  assert.equal(Math.round((Date.parse(after[0].expiresAt) - Date.now()) / 86_400_000), 30);
  assert.match((await oakum.ok(["cluster", "backups", "--deleted"])).stdout, /KEPT UNTIL\nlarge .* prod \(\w{8}\)/);

  const path = join(folder, "deleted.db");
  await oakum.ok(["cluster", "export-backup", "prod", path, "--from", after[1].name]);
  assert.equal(sha256(readFileSync(path)), after[1].sha256);
});

test("a new cluster of the same name does not take them for its own", async () => {
  const old = namesOf(await listed("prod"));
  await oakum.converge(cluster("prod", "192.0.2.1"));
  const own = await oakum.ok(["cluster", "backups", "prod"]);
  assert.equal(own.stdout, "");
  assert.match(own.stderr, /deleted cluster of that name has left 3 backups; --deleted/);
  for (const [args, refusal] of [
    [["restore", "prod", "--from", old[1], "--yes"], /would not fit its keys/],
    [["export-backup", "prod", join(folder, "none.db")], /prod has no backup; a deleted cluster .* --deleted/],
    [["delete-backup", "prod", old[1], "--yes"], /a deleted cluster .* --deleted/],
  ])
    assert.match((await oakum.run(["cluster", ...args])).stderr, refusal);
  await oakum.ok(["cluster", "backup", "prod"]);
  assert.deepEqual(namesOf(await listed("prod", "--deleted")), old);
});

test("they are deleted on request, after a question, or when their time is up", async () => {
  const own = namesOf(await listed("prod"));
  const old = namesOf(await listed("prod", "--deleted"));
  const remove = (...args) => oakum.run(["cluster", "delete-backup", "prod", "--deleted", ...args]);
  assert.match((await remove("--all")).stderr, /nothing was deleted.*pass --yes/);
  assert.match((await remove("large", "typo", "--yes")).stderr, /has no backup "typo"/);
  assert.equal((await remove("large", "--yes")).stdout, "1 backup of prod deleted\n");
  assert.deepEqual(namesOf(await listed("prod", "--deleted")), old.slice(1));

  await store.sql`update oakum.etcd_backups set orphaned_at = orphaned_at - interval '30 days'`;
  await oakum.ok(["apply", "-f", "-"], cluster("prod", "192.0.2.1", { keepAfterDeletion: "0s" }));
  await eventually(async () => assert.deepEqual(await rows(), own));
  await oakum.deleteCluster("prod");
  await eventually(async () => {
    const events = await store.sql`select reason from oakum.events where reason ~ '^Backup(Del|Exp)' order by id`;
    assert.equal(events.map(({ reason }) => reason).join(), "BackupDeleted,BackupExpired,BackupExpired,BackupExpired");
  });
  assert.equal((await store.sql`select from oakum.etcd_backup_pieces`).length, 0);
});

test("a later Project of the same name does not reach an earlier one's backups", async () => {
  const shop = resource("Project", "shop", {});
  const inShop = (text) =>
    JSON.stringify({ ...JSON.parse(text), metadata: { ...JSON.parse(text).metadata, project: "shop" } });
  const contents = documents(...[PROVIDER, CLASS, cluster("prod", "192.0.2.3")].map(inShop));
  await oakum.converge(documents(shop, contents));
  const theirs = await oakum.json(["cluster", "backup", "prod", "-p", "shop"]);
  await oakum.ok(["destroy", "-f", "-", "--yes"], contents);

  const config = join(folder, "owner");
  const namesFor = async (OAKUM_CONFIG) => {
    const args = ["cluster", "backups", "--deleted", "-p", "shop", "-o", "json"];
    return namesOf(JSON.parse((await oakum.run(args, undefined, { OAKUM_CONFIG })).stdout).items);
  };
  await oakum.ok(["delete", "project", "shop", "--yes"]);
  assert.deepEqual(await namesFor(oakum.config), [theirs.name]);
  await oakum.ok(["apply", "-f", "-"], shop);
  await oakum.ok(["identity", "create", "owner", "--role", "shop=admin", "--dir", config]);
  assert.deepEqual(await namesFor(join(config, "client.yaml")), []);
});

test("a backup from before backups named their cluster outlives that cluster too", async (t) => {
  const sql = connect(await postgres.newDatabase(), { onnotice: false });
  t.after(() => sql.end());
  await migrate(sql, migrations.slice(0, 4));
  await sql`
    insert into oakum.resources (kind, project, name, uid, revision, generation, labels, uses, has_finalizers, deleting, body)
    values ('Project', '', 'shop', 'p', 1, 1, '{}', '{}', false, false, ''),
      ('Cluster', 'shop', 'prod', 'c', 2, 1, '{}', '{}', false, false, '')`;
  const record = Buffer.from(EtcdBackup.encode(EtcdBackup.fromPartial({ name: "old" })).finish());
  await sql`insert into oakum.etcd_backups (id, cluster_uid, name, sealed_key, record) values ('b', 'c', 'old', '', ${record})`;
  await migrate(sql);
  await sql`delete from oakum.resources where uid = 'c'`;

  const migrated = new EtcdBackups(sql, new Keyring(keyFile, ""));
  assert.deepEqual(await migrated.sweep(0), []);
  const orphans = await migrated.listOrphans({ project: "shop", name: "prod", ofEarlierProjects: false });
  assert.deepEqual([namesOf(orphans), await migrated.readKeyFiles("c", "old")], [["old"], {}]);
});
