// An installation is backed up, changed, lost, and restored to another database.

import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync, gzipSync } from "node:zlib";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRunForBytes } from "../../libs/base/programs.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { checkSealedFile } from "../../libs/store/sealed-file.js";
import { readFirstMessage } from "../support/calls.js";
import { CLI } from "../support/commands.js";
import { simulatedInstancesOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { query } from "../support/tcp-postgres.js";

const test = sequentialTests();
const oakum = new Oakum();

const formerAdmin = new Oakum();
const file = join(scratch(), "oakum.backup");
const HARVEST_AFTER_MS = 100;
const shop = edited(
  simulatedExample,
  "type: simulated",
  `type: simulated\n  harvest: all\n  harvestAfter: ${HARVEST_AFTER_MS}ms`,
);
/** The Kubernetes example without its Provider, and with one machine in each of two groups. */
const prod = readFileSync(packageFile("examples/kubernetes.yaml"), "utf8")
  .replace(/^.*?\n---\n/s, "")
  .replace(/ {6}- \{name: db.*/s, "")
  .replaceAll("replicas: 3", "replicas: 1");
const later = resource("Cluster", "later", {
  class: "web",
  workers: { deployments: [{ name: "front", class: "server", replicas: 2 }] },
});
const instances = () => simulatedInstancesOf(oakum);
const restore = (path, env) =>
  oakum.run(["restore", path, "--data-dir", oakum.dataDir, "--database-url", url], undefined, env);
const machineUids = async () => (await oakum.list("machines")).map(({ metadata }) => metadata.uid);
let postgres;
let url;
let ann;
let bob;
/** The machines' uids and a resume token, from the moment of the backup. */
let backedUp;
/** The instances that ran when the database was lost. */
let runningInstances;

before(async () => {
  postgres = await startPostgres();
  url = await postgres.newDatabase();
  await oakum.up();
});
after(async () => {
  await oakum.server?.stop();
  await postgres.stop();
});

test("a backup is taken while oakum runs, and the fleet changes afterwards", async () => {
  await oakum.converge(documents(shop, prod, resource("Secret", "s", { data: { a: "b" } })));
  // The repository need not exist. What matters is that a restore pauses its GitSource.

  await oakum.applyManifest(resource("GitSource", "fleet", { url: join(scratch(), "fleet.git"), desired: "desired" }));
  ann = await oakum.createUser("ann", "--role", "viewer");
  bob = await oakum.createUser("bob", "--role", "viewer");
  await oakum.ok(["token", "create", "--name", "invited"]);
  cpSync(oakum.dataDir, formerAdmin.dataDir, { recursive: true, filter: (path) => !/postgres|simulated/.test(path) });

  assert.match(await oakum.stdout(["doctor"]), /^warning +backup +there is none/m);
  assert.match((await oakum.run(["backup", join(file, "no", "such")])).stderr, /cannot write .*choose another file/);
  assert.match((await oakum.run(["backup", scratch()])).stderr, /is not a plain file/);
  const piped = await tryRunForBytes([process.execPath, CLI, "backup", "-"], { env: { OAKUM_CONFIG: oakum.config } });
  assert.equal(await checkSealedFile(Readable.from([piped.stdout])), true);
  await oakum.ok(["backup", file]);
  assert.equal(statSync(file).mode & 0o777, 0o600);
  assert.match(await oakum.stdout(["doctor"]), /^ok +backup/m);
  const everything = { project: "", labelSelector: "", pageSize: 0, pageToken: "" };
  const { resumeToken } = await oakum.withApi((system) => system.listSecrets(everything));
  backedUp = { uids: await machineUids(), resumeToken };

  await oakum.ok(["identity", "revoke", "ann"]);
  await oakum.converge(
    documents(
      later,
      edited(shop, "Managed by oakum", "Edited later"),
      edited(prod, "class: general, replicas: 1", "class: general, replicas: 2"),
    ),
  );
  runningInstances = instances();
  assert.equal(runningInstances.length, 8);
  await oakum.server.stop();
  rmSync(join(oakum.dataDir, "postgres"), { recursive: true });
});

test("nothing of a backup can be read without the master key", () => {
  const bytes = readFileSync(file);
  assert.throws(() => gunzipSync(bytes));
  // Nor does any later part of it begin a gzip stream that holds the rows.
  const findGzipHeader = (from) => bytes.indexOf("1f8b08", from, "hex");
  for (let offset = findGzipHeader(0); offset >= 0; offset = findGzipHeader(offset + 1)) {
    assert.throws(() => gunzipSync(bytes.subarray(offset)));
  }
  assert.doesNotMatch(bytes.toString("latin1"), /Managed by oakum|resources|HostProfile/);
});

test("a damaged backup, a newer one and a wrong key are refused, and leave the database empty", async () => {
  const bytes = readFileSync(file);
  const other = join(scratch(), "other");
  // Release 0.1.0 did not seal its backups, so one of those can be edited here.
  const unsealed = readFileSync(packageFile("test/fixtures/0.1.0/oakum.backup"));
  const text = gunzipSync(unsealed).toString();
  const withFlippedBit = Buffer.from(bytes);
  withFlippedBit[Math.floor(bytes.length / 2)] ^= 1;
  const cases = [
    [bytes.subarray(0, -20), /cut short/],
    [Buffer.from(bytes.toString("latin1").replace("format 2", "format 3"), "latin1"), /from a newer release/],
    [unsealed.subarray(0, -20), /not a whole backup/],
    [withFlippedBit, /damaged|cut short/],
    [gzipSync(text.replace(/^events .*\n/m, "")), /cut short/],
    [gzipSync("hello\n"), /not a backup of oakum/],
    [gzipSync(text.replace(/"schema":\d+/, '"schema":999')), /from the newer release/],
  ];
  for (const [content, pattern] of cases) {
    writeFileSync(other, content);
    const { code, stderr } = await restore(other);
    assert.equal(code, 2, stderr);
    assert.match(stderr, pattern);
  }
  writeFileSync(other, Keyring.generate());
  assert.match((await restore(file, { OAKUM_MASTER_KEY_FILE: other })).stderr, /sealed under another master key/);
  assert.doesNotMatch(await postgres.dump(url), /CREATE TABLE/);
});

test("restored from the embedded database to a server, oakum only observes and says what differs", async () => {
  const { code, stdout, stderr } = await restore(file);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /Other identities are suspended/);
  assert.match((await restore(file)).stderr, /holds an installation, and was not touched/);
  await oakum.up(["--database-url", url]);

  const { differences, pausedClusters, pausedSources } = await oakum.json(["resume", "--plan"]);
  assert.deepEqual(
    differences.map(({ subject, reason }) => `${reason} ${subject.name.replace(/-\w{5}$/, "")}`).sort(),
    [
      "LaterOperations prod-control-plane",
      ...Array(3).fill("OtherState shop-front"),
      "Suspended ann",
      "Suspended bob",
      ...["later-front", "later-front", "prod-web"].map((name) => `UnknownAgent ${name}`),
      "UnknownInstances lab",
    ],
  );
  assert.match(
    JSON.stringify(differences),
    /it has run: invite prod-web-.*would write file \/var\/www\/html\/index.html/,
  );
  assert.deepEqual(
    [...pausedClusters, ...pausedSources].map(({ name }) => name),
    ["prod", "fleet"],
  );

  assert.match((await oakum.ok(["scale", "shop", "front", "4"])).stderr, /only observes until `oakum resume`/);
  assert.match(await oakum.stdout(["why", "cluster", "shop"]), /Restored.*\n.*to release it: oakum resume/);
  assert.match((await oakum.ok(["status"])).stderr, /has been restored/);
  assert.equal((await oakum.run(["doctor"])).code, 1);
  await oakum.withApi(async (system) => {
    const watch = system.watchSecrets(
      { project: "", labelSelector: "", resumeToken: backedUp.resumeToken },
      AbortSignal.timeout(20_000),
    );
    await assert.rejects(readFirstMessage(watch), { reason: "RESUME_TOKEN_EXPIRED" });
  });
  assert.deepEqual([await machineUids(), instances()], [backedUp.uids, runningInstances]);
  const events = (await oakum.events()).filter(({ subject }) => subject.kind !== "Identity");
  const reasons = events.map(({ reason }) => reason);
  assert.deepEqual(
    reasons.slice(reasons.indexOf("Restored")).filter((reason) => /Changed|Created|Step/.test(reason)),
    [],
  );
});

test("the restore brings no revoked identity or join token back, and an admin confirms the others", async () => {
  const { address } = oakum.server;
  for (const { config } of [ann, bob, formerAdmin])
    writeFileSync(config, readFileSync(config, "utf8").replace(/address: .*/, `address: ${address}`));
  const answerTo = async (user) => (await user.run(["get", "clusters"])).stderr;
  assert.match(await answerTo(ann), /ann is suspended.*oakum identity confirm ann/);
  assert.match(await answerTo(bob), /bob is suspended/);
  assert.match(await answerTo(formerAdmin), /admin has been revoked/);
  assert.match(await oakum.stdout(["identity", "list"]), /^ann .*\(suspended\)/m);

  assert.match((await oakum.run(["identity", "confirm", "ann", "bib"])).stderr, /no identity named "bib".*bob/);
  await oakum.ok(["identity", "confirm", "bob"]);
  await bob.ok(["get", "clusters"]);
  assert.match(await answerTo(ann), /ann is suspended/);
  const usersTokens = await query(url, "select from oakum.resources where kind = 'JoinToken' and owner_uid is null");
  assert.equal(usersTokens.length, 0);
});

/** Makes the provisioner sweep the provider, and waits until it has. A sweep ends by making the networks of Subnets. */
async function completeSweep(subnet, cidr) {
  await oakum.applyManifest(resource("Subnet", subnet, { cidr, provider: "lab" }));
  await eventually(async () => {
    const { status } = await oakum.get("provider", "lab");
    assert.ok(status.resources.some(({ name }) => name === subnet));
  });
}

test("once resumed, no machine is replaced, and the later cluster is left alone", async () => {
  assert.match(
    await oakum.stdout(["resume"]),
    /Cluster prod stays paused.*\nGitSource fleet stays paused.*\noakum acts again/,
  );
  await oakum.converge(edited(shop, "replicas: 3", "replicas: 4"));
  assert.equal(readyOf(await oakum.get("cluster", "prod")).reason, "Paused");
  await oakum.waitForOutput(["why", "provider", "lab"], /3 unknown instances/);
  // The first sweep finds the unknown instances, and one after `harvestAfter` would destroy them if it were allowed to.
  await completeSweep("first", "10.8.0.0/24");
  await sleep(HARVEST_AFTER_MS);
  await completeSweep("second", "10.9.0.0/24");

  const now = instances();
  const machines = await machineUids();
  assert.deepEqual([runningInstances.filter((path) => !now.includes(path)), now.length], [[], 9]);
  assert.deepEqual(
    backedUp.uids.filter((uid) => !machines.includes(uid)),
    [],
  );
  assert.match((await oakum.run(["resume"])).stderr, /not paused by a restore/);
  assert.match((await ann.run(["get", "clusters"])).stderr, /ann is suspended/);
});
