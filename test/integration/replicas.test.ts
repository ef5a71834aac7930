// Two replicas of each service, as six processes. Each set has a master key file of its own, as two machines would.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { runSimulatedAgent } from "../../services/node-agent/agent/simulated.js";
import { eventually, scratch } from "../support/basics.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyOf, startServer } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { startPostgres } from "../support/postgres.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const oakum = new Oakum();
const SERVICES = ["topology", "provisioner", "node-agent"];
const stopping = new AbortController();
const cluster = readFileSync(packageFile("examples/kubernetes.yaml"), "utf8").replace(/ {6}- \{name: db.*/s, "");
let postgres;
let sets;
let agent;

const described = () => oakum.withApi((system) => system.describeInstallation({}));
const refuses = async (args, pattern, user = oakum) => assert.match((await user.run(args)).stderr, pattern);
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
  sets = [];
  for (const keyFile of [join(oakum.dataDir, "master.key"), join(scratch(), "master.key")]) {
    const addresses = [];
    while (addresses.length < 4) addresses.push(`127.0.0.1:${await freePort()}`);
    const set = { addresses, keyFile, stop: (signal) => Promise.all(set.servers.map((server) => server.stop(signal))) };
    const serve = (service, at) =>
      startServer(["serve", service, "--listen", addresses[at], "--listen-public", addresses[3]], {
        ...env,
        OAKUM_MASTER_KEY_FILE: keyFile,
      });
    sets.push(Object.assign(set, { start: async () => (set.servers = await Promise.all(SERVICES.map(serve))) }));
  }
  assert.equal(
    (await oakum.run(["init", "--address", sets.map(({ addresses }) => addresses[0]).join()], undefined, env)).code,
    0,
  );
  copyFileSync(sets[0].keyFile, sets[1].keyFile);
  await sets[0].start();
  await eventually(async () => assert.equal((await described()).replicas.filter(({ leading }) => leading).length, 3));
  await sets[1].start();
});
after(async () => {
  stopping.abort();
  await Promise.all([agent, ...sets.map((set) => set.stop())]);
  await postgres.stop();
});

test("an agent that is given only the standby hub finds the other", async () => {
  const { token } = await oakum.json(["token", "create", "--name", "own"]);
  const findHub = async () => ({ address: sets[1].addresses[2], publicAddress: sets[1].addresses[3] });
  const log = { info() {}, warn() {} };
  agent = runSimulatedAgent({ hostname: "own", stateDir: scratch(), log, findHub, joinToken: token }, stopping.signal);
  await eventually(async () => assert.deepEqual(await oakum.names("hosts"), ["own"]));
  await oakum.converge(documents(cluster, motd("one")));
  assert.match(
    (await oakum.ok(["doctor"])).stdout,
    /^ok +node-agent +2 replicas, led from .*^ok +agents +7 connected/ms,
  );
});

test("killing either replica of each service during an upgrade lets it finish", async () => {
  const upgraded = async () =>
    (await oakum.list("machines")).filter(({ status }) => status.version === "1.36.1").length;
  // The last worker's drain is refused until the second kill, so the upgrade cannot end before it.
  const guard = (undrainableMachines) =>
    oakum.ok(
      ["apply", "-f", "-"],
      resource("Provider", "lab", { type: "simulated", zones: ["a", "b", "c"], simulated: { undrainableMachines } }),
    );
  await guard((await oakum.names("machines")).slice(-1));
  const upgrade = oakum.run(["upgrade", "prod", "1.36.1", "--wait", "--timeout", "4m"]);
  for (const [at, set] of sets.entries()) {
    await eventually(async () => assert.ok((await upgraded()) > at), 120_000);
    const leaders = (await described()).replicas.filter(({ leading }) => leading).map(({ address }) => address);
    assert.deepEqual(leaders.sort(), set.addresses.slice(0, 3).sort());
    await set.stop("SIGKILL");
    assert.notEqual(
      readyOf(await oakum.json(["get", "cluster", "prod"])).status,
      "True",
      `the upgrade was over before kill ${at}`,
    );
    await eventually(async () => {
      const { replicas } = await described();
      assert.equal(replicas.filter(({ leading, address }) => leading && !set.addresses.includes(address)).length, 3);
    }, 60_000);
    await set.start();
  }
  await guard([]);
  const { code, stderr } = await upgrade;
  assert.equal(code, 0, stderr);
  assert.deepEqual([await upgraded(), (await oakum.list("machines")).length], [6, 6]);
  const events = (await oakum.json(["events"])).items;
  assert.equal(events.filter(({ reason, subject }) => reason === "Created" && subject.kind === "Machine").length, 12);
  await oakum.converge(motd("two"));
});

test("the master key is rotated once every process has the new one, and the old one can then go", async () => {
  await refuses(["master-key", "rotate"], /no new key; run `oakum master-key add`/);
  const { masterKeyId } = await described();
  const { stateId } = (await oakum.json(["get", "host", "own"])).status;
  await oakum.ok(["master-key", "add", "--data-dir", oakum.dataDir]);
  const asked = new Oakum(oakum.dataDir);
  asked.config = join(oakum.dataDir, "first.yaml");
  writeFileSync(asked.config, readFileSync(oakum.config, "utf8").replace(/,\S+/, ""));
  await refuses(
    ["master-key", "rotate"],
    new RegExp(`key file of oakum at .*${sets[1].addresses[0]}.* lacks the key`),
    asked,
  );
  assert.equal((await described()).masterKeyId, masterKeyId);
  copyFileSync(sets[0].keyFile, sets[1].keyFile);
  assert.match((await asked.ok(["master-key", "rotate"])).stdout, /1 value sealed again/);

  for (const { keyFile } of sets) writeFileSync(keyFile, readFileSync(keyFile, "utf8").split("\n")[1]);
  await Promise.all(sets.map((set) => set.stop()));
  await Promise.all(sets.map((set) => set.start()));
  await eventually(async () => assert.deepEqual(await oakum.plan(motd("two")), []));
  assert.equal((await oakum.json(["get", "host", "own"])).status.stateId, stateId);
});

test("the CA is rotated with no restart, and locks out nobody unless forced", async () => {
  const ann = new Oakum(join(scratch(), "ann"));
  const bob = new Oakum(join(scratch(), "bob"));
  for (const [name, { dataDir }] of Object.entries({ ann, bob }))
    await oakum.ok(["identity", "create", name, "--role", "viewer", "--dir", dataDir]);
  await refuses(["ca", "retire"], /run `oakum ca rotate` first/);
  await oakum.ok(["ca", "rotate"]);
  assert.match((await ann.run(["doctor"])).stdout, /^warning +identity +its certificate is from the old CA/m);
  await ann.ok(["identity", "renew"]);
  await eventually(() => refuses(["ca", "retire"], /still needed by the identity bob; /), 60_000);
  assert.match((await oakum.ok(["ca", "retire", "--force"])).stderr, /the identity bob is locked out/);

  await ann.ok(["get", "clusters"]);
  await refuses(["get", "clusters"], /cannot reach oakum/, bob);
  await oakum.ok(["identity", "renew"]);
  assert.equal(readFileSync(join(oakum.dataDir, "ca.crt"), "utf8").match(/BEGIN/g).length, 1);
  await oakum.converge(motd("three"));
  await oakum.ok(["scale", "prod", "web", "4", "--wait", "--timeout", "2m"]);
});
