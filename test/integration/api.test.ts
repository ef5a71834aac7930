// The gRPC API of a running server: TLS, validation, lists and watches, traces, secrets and enrolment.
import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { status } from "@grpc/grpc-js";
import * as api from "../../libs/api/index.js";
import { joinTokenKind, kinds } from "../../libs/api/kinds.js";
import { tokenIdOf } from "../../libs/model/machine/records.js";
import { Authority } from "../../libs/pki/authority.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Connection } from "../../libs/rpc/client.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { findEndpoint } from "../../libs/server/peers.js";
import { unseal } from "../../libs/store/sealed-file.js";
import { Store } from "../../libs/store/store.js";
import { update } from "../../libs/store/writes.js";
import { enrol } from "../../services/node-agent/agent/link/identity.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { joinTokenFor } from "../../services/provisioner/machines/join-tokens.js";
import { outcomeOfCall } from "../support/calls.js";
import { startCollector } from "../support/collector.js";
import { keyringOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { startSimulatedAgent } from "../support/simulated-agent.js";

const oakum = new Oakum();
const collector = await startCollector();
const { spans, env: tracing } = collector;

let postgres;
let url;
let store;
let installation;
let hub;
before(async () => {
  postgres = await startPostgres();
  url = await postgres.newDatabase();
  await oakum.up(["--database-url", url], tracing);
  store = await Store.open(url);
  installation = await openInstallation(store, keyringOf(oakum));
  hub = await findEndpoint(store, "node-agent");
});
after(async () => {
  await oakum.server?.stop("SIGKILL");
  await store?.close();
  await postgres.stop();
  collector.close();
});

function connect(t, credentials, address = hub.address) {
  const connection = new Connection(address, credentials);
  t.after(() => connection.close());
  return connection;
}

/** Returns a client of the hub's public side, which needs no certificate. */
function enrolmentClient(t) {
  return connect(t, { ca: installation.authority.certificate }, hub.publicAddress).stub(api.EnrolmentServiceService);
}

const secret = (name, data, labels = {}) => ({
  kind: { $case: "secret", value: api.Secret.fromPartial({ metadata: { name, labels }, spec: { data } }) },
});

test("a caller with no certificate, or one from another CA, gets no further than TLS", async (t) => {
  const ca = installation.authority.certificate;
  const { certificate, key } = Authority.generate(installation.id);
  const fromAnotherCa = new Authority(certificate, key).issue({ type: "service", name: "topology" });
  async function codeOfCall(credentials, address) {
    const connection = connect(t, credentials, address);
    return (await outcomeOfCall(connection, api.SystemServiceService, "listProjects")).code;
  }

  assert.equal(await codeOfCall({ ca }), status.UNAVAILABLE);
  assert.equal(await codeOfCall({ ...fromAnotherCa, ca }), status.UNAVAILABLE);
  // The public listener asks for no certificate, and does not serve this API.
  assert.equal(await codeOfCall({ ca }, hub.publicAddress), status.UNIMPLEMENTED);
});

test("the server checks what a gRPC client sends, and names each field", async () => {
  await oakum.withApi(async (system) => {
    const revision = await oakum.settledRevision();
    const cluster = {
      kind: {
        $case: "cluster",
        value: api.Cluster.fromPartial({ metadata: { name: "Bad\0" }, spec: { class: "none" } }),
      },
    };
    const { code, reason, violations } = await system
      .apply({ resources: [secret("fine", { a: "b" }), cluster] })
      .catch((error) => error);
    assert.deepEqual([code, reason], [status.INVALID_ARGUMENT, "INVALID_RESOURCES"]);
    assert.deepEqual(
      violations.map(({ field }) => field),
      ["resources[1].metadata.name", "resources[1].spec.class"],
    );

    const large = Array.from({ length: 17 }, (_, index) => secret(`s${index}`, { a: "x".repeat(1_000_000) }));
    await assert.rejects(system.apply({ resources: large }), /limited to 16 MiB/);
    await assert.rejects(
      system.apply({ resources: Array(5_000).fill(cluster) }),
      /10000 problems, so nothing was stored/,
    );
    await assert.rejects(system.getSecret({ project: "", name: "a\0" }), { code: status.INVALID_ARGUMENT });
    assert.equal(await oakum.revision(), revision);
  });
});

test("a list comes in pages, and a watch filters by label and resumes until its token expires", async () => {
  await oakum.withApi(async (system) => {
    const apply = (...resources) => system.apply({ resources });
    const names = (items) => items.map(({ metadata }) => metadata.name).join("");
    async function watch(resumeToken, messageCount) {
      const request = { project: "", labelSelector: "set=x", resumeToken };
      const messages = [];
      for await (const message of system.watchSecrets(request, AbortSignal.timeout(20_000))) {
        messages.push(message);
        if (messages.length === messageCount) break;
      }
      return messages;
    }
    /** Writes each message as `CHANGED-REMOVED`. */
    const summary = (messages) => messages.map(({ changed, removed }) => `${names(changed)}-${names(removed)}`);

    await apply(...["a", "b", "c"].map((name) => secret(name, { k: "v" }, { set: "x" })));
    const query = { project: "", labelSelector: "set=x", pageSize: 2, pageToken: "" };
    const first = await system.listSecrets(query);
    await apply(secret("a", { k: "w" }, { set: "x" }), secret("z", { k: "v" }));
    const second = await system.listSecrets({ ...query, pageToken: first.nextPageToken });
    assert.deepEqual([names(first.items), names(second.items), second.nextPageToken], ["ab", "c", ""]);

    await apply(secret("b", { k: "v" }, { set: "y" }));
    await system.delete({ resource: api.Reference.fromPartial({ kind: "Secret", name: "c" }), dryRun: false });
    const messages = await watch(second.resumeToken, 3);
    assert.deepEqual(summary(messages), ["a-", "-b", "-c"]);
    assert.deepEqual(summary(await watch(messages[1].resumeToken, 1)), ["-c"]);
    assert.deepEqual(summary(await watch("", 1)), ["a-"]);

    await store.changes.compact(0);
    for (const token of [second.resumeToken, "00000000.1"])
      await assert.rejects(watch(token, 1), { code: status.OUT_OF_RANGE, reason: "RESUME_TOKEN_EXPIRED" });
  });
});

test("one trace runs from the command line through the services and the store to the agents", async () => {
  for (const command of ["plan", "apply"]) {
    assert.equal((await oakum.run([command, "-f", "-"], simulatedExample, tracing)).code, 0);
  }
  function traceOf(rootName) {
    const root = spans.find(({ name }) => name === rootName);
    return spans.filter(({ traceId }) => traceId === root?.traceId);
  }
  // The span of a call is named `SERVICE/Method`.
  const spanNamesOf = (rootName) => traceOf(rootName).map(({ name }) => name.replace(/.*\//, ""));

  await eventually(() => {
    const expected = ["Plan", "PlanHosts", "PlanMachines", "PlanResources", "oakum plan"];
    assert.deepEqual(spanNamesOf("oakum plan").sort(), expected);
  });
  const stepsOfApply = [
    "Apply",
    "store commit",
    "reconcile cluster",
    "CreateMachines",
    "start instance",
    "reconcile host",
    "install package",
    "allow firewall",
  ];
  await eventually(() => {
    const missing = stepsOfApply.filter((step) => !spanNamesOf("oakum apply").includes(step));
    assert.deepEqual(missing, []);
  });
  const services = new Set(traceOf("oakum apply").map(({ service }) => service));
  assert.deepEqual(services, new Set(["oakum", "oakum-agent", "oakum-cli"]));

  const rootNames = spans.filter(({ parentSpanId }) => !parentSpanId).map(({ name }) => name);
  const unprompted = rootNames.filter((name) => !/^oakum[ .]/.test(name));
  assert.deepEqual(unprompted, [], "routine work starts no trace");
  assert.match(oakum.server.output, new RegExp(`"traceId":"${traceOf("oakum apply")[0].traceId}"`));
});

/** Resolves to the text of a dump of the database and of an unsealed backup, with their hexadecimal bodies decoded. */
async function dumpEverything() {
  const backup = join(scratch(), "backup");
  await oakum.ok(["backup", backup]);
  const unsealed = await buffer(unseal(createReadStream(backup), keyringOf(oakum)));
  const dumps = [await postgres.dump(url), gunzipSync(unsealed).toString()];
  return dumps.map((dump) => dump.replace(/\\x([0-9a-f]+)/g, (_, hex) => Buffer.from(hex, "hex").toString("latin1")));
}

test("a Secret reaches its hosts and shows nowhere else", async () => {
  const withSecret = (value) =>
    `${edited(simulatedExample, 'content: "Managed by oakum\\n"', "secret: {name: page, key: text}")}---\n${secretOnly(value)}`;
  const secretOnly = (value) =>
    `{apiVersion: oakum/v1, kind: Secret, metadata: {name: page}, spec: {data: {text: ${value}}}}`;
  await oakum.converge(withSecret("planted-one"));
  assert.deepEqual(await oakum.plan(withSecret("planted-one")), []);
  const plan = await oakum.plan(secretOnly("planted-two"));
  assert.deepEqual(
    plan.map(({ action }) => action),
    ["update", "write", "write", "write"],
  );
  assert.equal((await oakum.run(["apply", "-f", "-", "--wait"], secretOnly("planted-two"), tracing)).code, 0);
  assert.deepEqual(
    (await oakum.list("hosts")).map((host) => host.status.secrets.page),
    [2, 2, 2],
  );
  assert.match(
    (await oakum.run(["apply", "-f", "-"], secretOnly("x").replace("text", "other"))).stderr,
    /HostProfile web uses the entry "text"/,
  );

  const refusals = [
    await oakum.run(["apply", "-f", "-"], secretOnly("planted-three").replace("text", "'bad key!'")),
    await oakum.run(["apply", "-f", "-"], secretOnly("[planted-four]")),
    await oakum.run(["validate", "-f", "-"], secretOnly('"planted-five')),
  ];
  assert.deepEqual(
    refusals.map(({ code }) => code),
    [2, 2, 2],
  );

  const dumps = await dumpEverything();
  // The dumps are readable, so a leak would show in them.
  for (const dump of dumps) assert.match(dump, /\/var\/www\/html/);
  await eventually(() => assert.ok(spans.some(({ name }) => name === "write file")));
  const overApi = await oakum.withApi((system) => system.getSecret({ project: "", name: "page" }));
  assert.deepEqual([overApi.spec.data, overApi.spec.sealed.length, overApi.status.keys], [{}, 0, ["text"]]);
  const everywhere = [plan, spans, await oakum.list("hosts"), await oakum.json(["events"]), refusals, dumps];
  assert.doesNotMatch(JSON.stringify(everywhere) + oakum.server.output, /planted|PRIVATE KEY/);
});

test("a join token pins the CA, expires, enrols one key, and dies with its machine", async (t) => {
  // No instance can start, so the machine's token stays unused.
  const failing = edited(
    simulatedExample,
    "type: simulated",
    "type: simulated\n  simulated: {failingZones: [a, b, c]}",
  );
  await oakum.applyManifest(edited(failing, "replicas: 3", "replicas: 4"));
  const { machine, stored } = await eventually(async () => {
    const machine = (await store.all(kinds.machine, "default")).find(
      ({ status }) => status.conditions[0]?.reason === "InsufficientResources",
    );
    return { machine, stored: await store.get(joinTokenKind, "default", tokenIdOf(machine)) };
  });
  const token = joinTokenFor(installation, machine);
  const enrolWith = (joinToken) =>
    enrol(
      { folder: new StateFolder(scratch()), joinToken, publicHub: hub.publicAddress, facts: api.HostFacts.create() },
      AbortSignal.timeout(20_000),
    );

  await assert.rejects(
    enrolWith(token.replace(/[0-9a-f]{64}$/, "0".repeat(64))),
    /is not the one that issued the join token/,
  );
  await assert.rejects(enrolWith(token.replace(/\.[\w-]{43}\./, `.${"A".repeat(43)}.`)), { reason: "TOKEN_UNKNOWN" });
  const enrolment = enrolmentClient(t);
  await assert.rejects(enrolment.enrol({ token, publicKey: Buffer.from("junk") }), { code: status.INVALID_ARGUMENT });

  // The provisioner extends the token of a machine that is still waiting, so the expired one is a copy.
  const expired = update(joinTokenKind, stored, { spec: { ...stored.spec, expiresAt: new Date(0) } }).resource;
  const copy = { ...expired, metadata: { ...expired.metadata, name: "old", uid: "old" } };
  await store.commit({ writes: [{ op: "create", kind: joinTokenKind, resource: copy }] });
  await assert.rejects(enrolWith(token.replace(tokenIdOf(machine), "old")), { reason: "TOKEN_EXPIRED" });

  // An agent whose answer was lost may repeat its enrolment, but only with the same key.
  const key = generateKey();
  await enrolment.enrol({ token, publicKey: publicKeyOf(key) });
  const { certificate } = await enrolment.enrol({ token, publicKey: publicKeyOf(key) });
  const agent = connect(t, { ca: installation.authority.certificate, certificate, key });
  await assert.rejects(enrolment.enrol({ token, publicKey: publicKeyOf(generateKey()) }), { reason: "TOKEN_USED" });
  assert.deepEqual((await oakum.get("host", machine.metadata.name)).metadata.labels, {
    ...machine.metadata.labels,
    "oakum/host": machine.metadata.name,
  });

  const { send, responses } = agent.stub(api.HubServiceService).attach(AbortSignal.timeout(60_000));
  send({ message: { $case: "hello", value: api.Hello.create() } });
  const stream = responses[Symbol.asyncIterator]();
  for (const expected of ["welcome", "assignment"]) assert.equal((await stream.next()).value.message.$case, expected);
  await oakum.deleteCluster("shop");
  // The hub ends the stream once the host is gone.
  let next = await stream.next();
  while (!next.done) next = await stream.next();
  assert.equal((await outcomeOfCall(agent, api.HubServiceService, "attach")).reason, "HOST_GONE");
  await assert.rejects(enrolWith(token), { reason: "TOKEN_UNKNOWN" });
});

test("a clock that is far off is named with its offset, at enrolment and afterwards", async (t) => {
  const token = await oakum.json(["token", "create"]);
  let offsetMs = -3_600_000;
  const agent = startSimulatedAgent({ hostname: "NUC-1", token, hub, nowMs: () => Date.now() + offsetMs });
  t.after(agent.stop);
  await agent.waitForLoggedError(/this host's clock is (1h|1h\ds|59m5\ds) behind the hub's/);
  assert.equal(await store.get(kinds.host, "default", "nuc-1"), undefined);

  offsetMs = 120_000;
  await eventually(async () => {
    const { warnings } = (await store.get(kinds.host, "default", "nuc-1")).status;
    assert.match(warnings.join(), /this host's clock is (2m|2m\ds|1m5\ds) ahead of the hub's; set both by NTP/);
  });
});

test("failed enrolments from one address are rate-limited, and oversized messages are refused", async (t) => {
  const enrolment = enrolmentClient(t);
  const { token } = await oakum.json(["token", "create", "--name", "late"]);
  const attempt = (joinToken) =>
    enrolment.enrol({ token: joinToken, publicKey: publicKeyOf(generateKey()) }).then(
      () => "ok",
      ({ code, reason }) => reason || status[code],
    );
  assert.equal(await attempt("x".repeat(100_000)), "RESOURCE_EXHAUSTED");
  const guess = token.replace(/\.[\w-]{32}\./, `.${"A".repeat(32)}.`);
  const outcomes = await Promise.all(Array.from({ length: 200 }, () => attempt(guess)));
  assert.deepEqual([...new Set(outcomes)], ["TOKEN_UNKNOWN", "TOO_MANY_ATTEMPTS"]);
  await eventually(async () => assert.equal(await attempt(token), "ok"));
  await assert.rejects(
    oakum.withApi((system) => system.getSecret({ project: "", name: "x".repeat(33 * 1024 * 1024) })),
    { code: status.RESOURCE_EXHAUSTED },
  );
});
