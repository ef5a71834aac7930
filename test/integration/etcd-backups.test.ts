// Backups of a simulated cluster, through the real services, agents and database. The tests build on each other.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before } from "node:test";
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
import { keyringOf } from "../support/data-folder.js";
import { eventually } from "../support/eventually.js";
import { freshKeyring } from "../support/keyring.js";
import { documents, inProject, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const oakum = new Oakum();
const folder = scratch();
const signal = AbortSignal.timeout(600_000);

const LARGE_SNAPSHOT = asSnapshot(randomBytes(1_500_000).toString("hex"));
const CA_KEY = Buffer.from("the-key-of-the-ca");
const SENT_FILES = { "pki/ca.key": CA_KEY, "../elsewhere": Buffer.from("x") };

const PROVIDER = resource("Provider", "lab", { type: "simulated" });
const CLASS = resource("ClusterClass", "k", { provisioner: "kubeadm", controlPlane: { machine: { provider: "lab" } } });
const cluster = (name, address, policy = {}) =>
  resource("Cluster", name, {
    class: "k",
    version: "1.33.4",
    endpoint: { address },
    backup: { every: "0s", keep: 2, ...policy },
  });

const storedBackupNames = async () =>
  (await store.sql`select name from oakum.etcd_backups order by name`).map(({ name }) => name);
let postgres;
let store;
let backups;
let prod;

/**
 * Stores a host that has no running agent, so that the test can answer its operations. Resolves to a function that
 * runs some work with a client that has the agent's certificate.
 */
async function passiveAgent(name, clusterName) {
  const host = create(kinds.host, { metadata: { project: "default", name, labels: { "oakum/cluster": clusterName } } });
  await store.commit({ writes: [host] });
  const { authority } = await openInstallation(store, keyringOf(oakum));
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
  backups = new EtcdBackups(store.sql, keyringOf(oakum));
});
after(async () => {
  await oakum.server?.stop();
  await store?.close();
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

test("an agent reaches a backup only for its own operation, and an incomplete upload leaves nothing", async () => {
  const own = await passiveAgent("own", "prod");
  const foreign = await passiveAgent("foreign", "test");
  const before = await storedBackupNames();
  await openOperation("own", "large");
  await openOperation("foreign", "large");
  const refusal = { reason: "NO_OPERATION" };
  await assert.rejects(sendSnapshot(foreign, "large", [LARGE_SNAPSHOT], signal), refusal);
  await assert.rejects(sendSnapshot(own, "another", [LARGE_SNAPSHOT], signal), refusal);
  await assert.rejects(fetchSnapshot(own, before[0], assert.fail, signal), refusal);

  await assert.rejects(sendSnapshot(own, "large", [LARGE_SNAPSHOT.subarray(0, -512)], signal), /cut short or damaged/);
  await eventually(async () => assert.deepEqual(await storedBackupNames(), before));
  const damaged = Buffer.from(LARGE_SNAPSHOT).fill(0, 100, 101);
  const draft = EtcdBackup.fromPartial({ name: "damaged" });
  await assert.rejects(backups.write(prod.metadata.uid, draft, [damaged]), /cut short or damaged/);
  assert.deepEqual(await storedBackupNames(), before);

  for (let repeat = 0; repeat < 2; repeat++) await sendSnapshot(own, "large", [LARGE_SNAPSHOT], signal, SENT_FILES);
  assert.ok(LARGE_SNAPSHOT.equals(await buffer(backups.read(prod.metadata.uid, "large"))));
  await assert.rejects(fetchSnapshot(own, "large", assert.fail, signal), refusal);
});

test("after a rotation, backups open with the new master key alone, also in a restored installation", async () => {
  await oakum.ok(["master-key", "add", "--data-dir", oakum.dataDir]);
  await eventually(() => oakum.ok(["master-key", "rotate"]));
  const path = join(folder, "oakum.backup");
  await oakum.ok(["backup", path]);
  const newKey = readFileSync(join(oakum.dataDir, "master.key"), "utf8").trim().split("\n").at(-1);
  const sql = connect(await postgres.newDatabase(), { onnotice: false });
  const keyring = new Keyring(() => newKey, "");
  try {
    await restoreInstallation(sql, createReadStream(path), keyring, "test");
    assert.ok(LARGE_SNAPSHOT.equals(await buffer(new EtcdBackups(sql, keyring).read(prod.metadata.uid, "large"))));
    const keyFiles = await new EtcdBackups(sql, keyring).readKeyFiles(prod.metadata.uid, "large");
    assert.deepEqual(keyFiles, { "pki/ca.key": CA_KEY });
  } finally {
    await sql.end();
  }
});

/** Whether any run of 12 bytes is in both. That is longer than the header with which every sealed value starts. */
function haveBytesInCommon(one, other) {
  const RUN_BYTES = 12;
  const sample = one.subarray(0, 1_000);
  for (let start = 0; start + RUN_BYTES <= sample.length; start++) {
    if (other.includes(sample.subarray(start, start + RUN_BYTES))) return true;
  }
  return false;
}

test("the stored form of a backup opens only with the master key", async () => {
  const { uid } = prod.metadata;
  const withAnotherKey = new EtcdBackups(store.sql, freshKeyring());
  await assert.rejects(buffer(withAnotherKey.read(uid, "large")), /does not open|another master key/);
  await assert.rejects(withAnotherKey.readKeyFiles(uid, "large"), /not open|another master key/);

  // The same snapshot and keys are stored again. No encoding could make two copies that have nothing in common.
  await backups.write(uid, EtcdBackup.fromPartial({ name: "twin" }), [LARGE_SNAPSHOT], {
    keyFiles: { "pki/ca.key": CA_KEY },
  });
  const [original, twin] = await store.sql`
    select sealed_files as files, sealed as piece
    from oakum.etcd_backups join oakum.etcd_backup_pieces on backup_id = id
    where name in ('large', 'twin') and position = 0`;
  await store.sql`delete from oakum.etcd_backups where name = 'twin'`;
  for (const column of ["files", "piece"]) {
    assert.ok(!haveBytesInCommon(original[column], twin[column]), `the ${column} of two backups are alike`);
  }
});

test("the cluster's keys are exported with a backup", async () => {
  const keys = join(folder, "keys");
  const args = ["cluster", "export-backup", "prod", join(folder, "large.db"), "--keys", keys];
  await oakum.ok(args);
  assert.deepEqual(readdirSync(keys, { recursive: true }), ["pki", "pki/ca.key"]);
  assert.deepEqual(readFileSync(join(keys, "pki/ca.key")), CA_KEY);
  assert.equal(statSync(join(keys, "pki/ca.key")).mode & 0o777, 0o600);
  assert.match((await oakum.run(args)).stderr, /is not empty, and might hold another cluster's keys/);
});

test("any change of a stored backup is detected", async () => {
  const { sql } = store;
  const [{ id }] = await sql`select id from oakum.etcd_backups where name = 'large'`;
  const pieces = await sql`select sealed from oakum.etcd_backup_pieces where backup_id = ${id} order by position`;
  assert.equal(pieces.length, 6);

  // Each statement damages the backup, and is listed under the finding that it must lead to.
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
      await buffer(new EtcdBackups(transaction, keyringOf(oakum)).read(uid, "large"));
    });
    await assert.rejects(attempt, { message: `the backup large is damaged: ${finding}; use another` });
  }
  await sql.unsafe(changes["a piece is missing"]);
  const path = join(folder, "damaged.db");
  assert.match((await oakum.run(["cluster", "export-backup", "prod", path])).stderr, /large is damaged/);
  assert.ok(!existsSync(path));
});

const listBackups = async (...args) => (await oakum.json(["cluster", "backups", ...args])).items;
const namesOf = (items) => items.map(({ name }) => name);

test("a deleted cluster's backups are kept for 30 days, and can be listed and exported", async () => {
  const before = await listBackups("prod");
  await oakum.deleteCluster("prod");
  await backups.sweep(3_600_000);
  const after = await listBackups("prod");
  assert.deepEqual(namesOf(after), namesOf(before));
  assert.equal(Math.round((Date.parse(after[0].expiresAt) - Date.now()) / 86_400_000), 30);
  assert.match(await oakum.stdout(["cluster", "backups", "--deleted"]), /KEPT UNTIL\nlarge .* prod \(\w{8}\)/);

  const path = join(folder, "deleted.db");
  await oakum.ok(["cluster", "export-backup", "prod", path, "--from", after[1].name]);
  assert.equal(sha256(readFileSync(path)), after[1].sha256);
});

test("a new cluster of the same name does not take the deleted one's backups for its own", async () => {
  const old = namesOf(await listBackups("prod"));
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
  assert.deepEqual(namesOf(await listBackups("prod", "--deleted")), old);
});

test("a deleted cluster's backups go when a user confirms it, or when their time is up", async () => {
  const own = namesOf(await listBackups("prod"));
  const old = namesOf(await listBackups("prod", "--deleted"));
  const remove = (...args) => oakum.run(["cluster", "delete-backup", "prod", "--deleted", ...args]);
  assert.match((await remove("--all")).stderr, /nothing was deleted.*pass --yes/);
  assert.match((await remove("large", "typo", "--yes")).stderr, /has no backup "typo"/);
  assert.equal((await remove("large", "--yes")).stdout, "1 backup of prod deleted\n");
  assert.deepEqual(namesOf(await listBackups("prod", "--deleted")), old.slice(1));

  await store.sql`update oakum.etcd_backups set orphaned_at = orphaned_at - interval '30 days'`;
  await oakum.applyManifest(cluster("prod", "192.0.2.1", { keepAfterDeletion: "0s" }));
  await eventually(async () => assert.deepEqual(await storedBackupNames(), own));
  await oakum.deleteCluster("prod");
  await eventually(async () => {
    const events = await store.sql`select reason from oakum.events where reason ~ '^Backup(Del|Exp)' order by id`;
    assert.equal(events.map(({ reason }) => reason).join(), "BackupDeleted,BackupExpired,BackupExpired,BackupExpired");
  });
  assert.equal((await store.sql`select from oakum.etcd_backup_pieces`).length, 0);
});

test("a later Project of the same name does not reach an earlier one's backups", async () => {
  const shop = resource("Project", "shop", {});

  const contents = documents(
    ...[PROVIDER, CLASS, cluster("prod", "192.0.2.3")].map((document) => inProject("shop", document)),
  );
  await oakum.converge(documents(shop, contents));
  const earlierBackup = await oakum.json(["cluster", "backup", "prod", "-p", "shop"]);
  await oakum.ok(["destroy", "-f", "-", "--yes"], contents);

  const deletedBackupsSeenBy = async (user) =>
    namesOf((await user.json(["cluster", "backups", "--deleted", "-p", "shop"])).items);
  await oakum.ok(["delete", "project", "shop", "--yes"]);
  assert.deepEqual(await deletedBackupsSeenBy(oakum), [earlierBackup.name]);
  await oakum.applyManifest(shop);
  const owner = await oakum.createUser("owner", "--role", "shop=admin");
  assert.deepEqual(await deletedBackupsSeenBy(owner), []);
});

test("a backup that was stored by an older schema, without its cluster's name, outlives that cluster too", async (t) => {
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

  const migrated = new EtcdBackups(sql, keyringOf(oakum));
  assert.deepEqual(await migrated.sweep(0), []);
  const orphans = await migrated.listOrphans({ project: "shop", name: "prod", ofEarlierProjects: false });
  assert.deepEqual([namesOf(orphans), await migrated.readKeyFiles("c", "old")], [["old"], {}]);
});
