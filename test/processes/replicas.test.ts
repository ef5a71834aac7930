// Two replicas of each service, as six processes. Each set has a master key file of its own, as two machines would.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { startServer } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { startSimulatedAgent } from "../support/simulated-agent.js";

const test = sequentialTests();
const oakum = new Oakum();
const SERVICES = ["topology", "provisioner", "node-agent"];

const cluster = readFileSync(packageFile("examples/kubernetes.yaml"), "utf8").replace(/ {6}- \{name: db.*/s, "");
let postgres;
let sets;
let agent;

const describeInstallation = () => oakum.withApi((system) => system.describeInstallation({}));
const assertRefused = async (args, pattern, user = oakum) => assert.match((await user.run(args)).stderr, pattern);

async function leaderAddresses() {
  const { replicas } = await describeInstallation();
  return replicas
    .filter(({ leading }) => leading)
    .map(({ address }) => address)
    .sort();
}

/** One replica of each service, as one machine would run them. */
class ReplicaSet {
  /** One for each of `SERVICES`, in that order. */
  addresses = [];

  static async create(env, keyFile) {
    const set = new ReplicaSet();
    set.keyFile = keyFile;
    set.env = { ...env, OAKUM_MASTER_KEY_FILE: keyFile };
    for (const _ of SERVICES) set.addresses.push(`127.0.0.1:${await freePort()}`);
    set.publicAddress = `127.0.0.1:${await freePort()}`;
    return set;
  }

  async start() {
    const serve = (service, index) =>
      startServer(
        ["serve", service, "--listen", this.addresses[index], "--listen-public", this.publicAddress],
        this.env,
      );
    this.servers = await Promise.all(SERVICES.map(serve));
  }

  stop(signal) {
    return Promise.all(this.servers.map((server) => server.stop(signal)));
  }
}

/** Returns a Secret, and a profile that writes it to the host `own`. */
const motd = (text) =>
  documents(
    resource("Secret", "motd", { data: { text } }),
    profile({
      selector: { matchLabels: { "oakum/host": "own" } },
      files: { "/etc/motd": { secret: { name: "motd", key: "text" } } },
    }),
  );

before(async () => {
  postgres = await startPostgres();
  const env = {
    OAKUM_DATABASE_URL: await postgres.newDatabase(),
    OAKUM_DATA_DIR: oakum.dataDir,
    OAKUM_LOG_LEVEL: "info",
  };
  sets = [
    await ReplicaSet.create(env, join(oakum.dataDir, "master.key")),
    await ReplicaSet.create(env, join(scratch(), "master.key")),
  ];
  const topologyAddresses = sets.map(({ addresses }) => addresses[0]).join();
  const { code, stderr } = await oakum.run(["init", "--address", topologyAddresses], undefined, env);
  assert.equal(code, 0, stderr);
  copyFileSync(sets[0].keyFile, sets[1].keyFile);
  await sets[0].start();
  await eventually(async () => assert.equal((await leaderAddresses()).length, 3));
  await sets[1].start();
});
after(async () => {
  await Promise.all([agent?.stop(), ...sets.map((set) => set.stop())]);
  await postgres.stop();
});

test("an agent that is given only the standby hub finds the other", async () => {
  const token = await oakum.json(["token", "create", "--name", "own"]);
  const standbyHub = { address: sets[1].addresses[2], publicAddress: sets[1].publicAddress };
  agent = startSimulatedAgent({ hostname: "own", token, hub: standbyHub });
  await eventually(async () => assert.deepEqual(await oakum.names("hosts"), ["own"]));
  await oakum.converge(documents(cluster, motd("one")));
  assert.match(await oakum.stdout(["doctor"]), /^ok +node-agent +2 replicas, led from .*^ok +agents +7 connected/ms);
});

test("killing either replica of each service during an upgrade lets it finish", async () => {
  const countUpgraded = async () =>
    (await oakum.list("machines")).filter(({ status }) => status.version === "1.36.1").length;
  // The last worker's drain is refused until the second kill, so the upgrade cannot end before it.
  const blockDrainsOf = (undrainableMachines) =>
    oakum.applyManifest(
      resource("Provider", "lab", { type: "simulated", zones: ["a", "b", "c"], simulated: { undrainableMachines } }),
    );
  await blockDrainsOf((await oakum.names("machines")).slice(-1));
  const upgrade = oakum.run(["upgrade", "prod", "1.36.1", "--wait", "--timeout", "4m"]);
  for (const [killCount, set] of sets.entries()) {
    await eventually(async () => assert.ok((await countUpgraded()) > killCount), 120_000);
    assert.deepEqual(await leaderAddresses(), set.addresses.toSorted());
    await set.stop("SIGKILL");
    assert.notEqual(
      readyOf(await oakum.get("cluster", "prod")).status,
      "True",
      `the upgrade was over before kill ${killCount}`,
    );
    await eventually(async () => {
      const leaders = await leaderAddresses();
      assert.equal(leaders.filter((address) => !set.addresses.includes(address)).length, 3);
    }, 60_000);
    await set.start();
  }
  await blockDrainsOf([]);
  const { code, stderr } = await upgrade;
  assert.equal(code, 0, stderr);
  assert.deepEqual([await countUpgraded(), (await oakum.list("machines")).length], [6, 6]);
  const events = await oakum.events();
  assert.equal(events.filter(({ reason, subject }) => reason === "Created" && subject.kind === "Machine").length, 12);
  await oakum.converge(motd("two"));
});

test("the master key is rotated once every process has the new one, and the old one can then go", async () => {
  await assertRefused(["master-key", "rotate"], /no new key; run `oakum master-key add`/);
  const { masterKeyId } = await describeInstallation();
  const { stateId } = (await oakum.get("host", "own")).status;
  await oakum.ok(["master-key", "add", "--data-dir", oakum.dataDir]);
  // This user knows only the first replica, whose key file has the new key.
  const userOfFirst = new Oakum(oakum.dataDir);
  userOfFirst.config = join(oakum.dataDir, "first.yaml");
  writeFileSync(userOfFirst.config, readFileSync(oakum.config, "utf8").replace(/,\S+/, ""));
  await assertRefused(
    ["master-key", "rotate"],
    new RegExp(`key file of oakum at .*${sets[1].addresses[0]}.* lacks the key`),
    userOfFirst,
  );
  assert.equal((await describeInstallation()).masterKeyId, masterKeyId);
  copyFileSync(sets[0].keyFile, sets[1].keyFile);
  assert.match(await userOfFirst.stdout(["master-key", "rotate"]), /1 value sealed again/);

  for (const { keyFile } of sets) writeFileSync(keyFile, readFileSync(keyFile, "utf8").split("\n")[1]);
  await Promise.all(sets.map((set) => set.stop()));
  await Promise.all(sets.map((set) => set.start()));
  await eventually(async () => assert.deepEqual(await oakum.plan(motd("two")), []));
  assert.equal((await oakum.get("host", "own")).status.stateId, stateId);
});

test("the CA is rotated with no restart, and locks out nobody unless forced", async () => {
  const ann = await oakum.createUser("ann", "--role", "viewer");
  const bob = await oakum.createUser("bob", "--role", "viewer");
  await assertRefused(["ca", "retire"], /run `oakum ca rotate` first/);
  await oakum.ok(["ca", "rotate"]);
  assert.match((await ann.run(["doctor"])).stdout, /^warning +identity +its certificate is from the old CA/m);
  await ann.ok(["identity", "renew"]);
  await eventually(() => assertRefused(["ca", "retire"], /still needed by the identity bob; /), 60_000);
  assert.match((await oakum.ok(["ca", "retire", "--force"])).stderr, /the identity bob is locked out/);

  await ann.ok(["get", "clusters"]);
  await assertRefused(["get", "clusters"], /cannot reach oakum/, bob);
  await oakum.ok(["identity", "renew"]);
  assert.equal(readFileSync(join(oakum.dataDir, "ca.crt"), "utf8").match(/BEGIN/g).length, 1);
  await oakum.converge(motd("three"));
  await oakum.ok(["scale", "prod", "web", "4", "--wait", "--timeout", "2m"]);
});
