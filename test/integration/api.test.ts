import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import * as api from "../../libs/api/index.js";
import { joinTokenKind, kinds } from "../../libs/api/kinds.js";
import { tokenIdOf } from "../../libs/machines/records.js";
import { Authority } from "../../libs/pki/authority.js";
import { ADMIN } from "../../libs/pki/identity.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Connection } from "../../libs/rpc/client.js";
import { MasterKey } from "../../libs/secrets/master-key.js";
import { Store } from "../../libs/store/store.js";
import { update } from "../../libs/store/writes.js";
import { openInstallation } from "../../libs/system/installation.js";
import { findEndpoint } from "../../libs/system/peers.js";
import { enrol } from "../../services/node-agent/agent/identity.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { joinTokenFor } from "../../services/provisioner/machines/join-tokens.js";
import { edited, eventually, scratch, simulatedExample } from "../support/basics.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";

const oakum = new Oakum();
const spans = [];
const collector = createServer(async (request, response) => {
  spans.push(...(await json(request)).resourceSpans.flatMap((r) => r.scopeSpans.flatMap((s) => s.spans)));
  response.end("{}");
}).listen(0, "127.0.0.1");
await once(collector, "listening");
const tracing = {
  OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
  OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
  OTEL_BSP_SCHEDULE_DELAY: "100",
};

let server;
let store;
let installation;
let hub;
before(async () => {
  server = await startPostgres();
  const url = await server.newDatabase();
  await oakum.up(["--database-url", url], tracing);
  store = await Store.open(url);
  installation = await openInstallation(
    store,
    new MasterKey(readFileSync(join(oakum.dataDir, "master.key"), "utf8"), ""),
  );
  hub = await findEndpoint(store, "node-agent");
});
after(async () => {
  await oakum.server.stop("SIGKILL");
  await store.close();
  await server.stop();
  collector.close();
});

function connect(t, credentials, address = hub.address) {
  const connection = new Connection(address, credentials);
  t.after(() => connection.close());
  return connection;
}

/** Calls a method with an empty request, and resolves to its status code. */
async function codeOf(connection, definition, name) {
  const { requestStream, responseStream, requestDeserialize } = definition[name];
  const [call, request, { signal }] = [
    connection.stub(definition)[name],
    requestDeserialize(Buffer.alloc(0)),
    new AbortController(),
  ];
  try {
    if (!responseStream) await call(request);
    else for await (const _ of requestStream ? call(signal).responses : call(request, signal)) break;
    return { code: status.OK };
  } catch (error) {
    return error;
  }
}

const secret = (name, data, labels = {}) => ({
  kind: { $case: "secret", value: api.Secret.fromPartial({ metadata: { name, labels }, spec: { data } }) },
});

/** provisioner-api.test.ts shows which machines each of them reaches. */
const FOR_AGENTS_TOO =
  /^set|Container|^(getMachines|ensureDead|markForRemoval|removeMachines|listTransientErrors|getInstances|getProvisioningInfo|getDistributionGroups|findAgentBuilds|getAgentVersion|getInstallation|(get|watch)(ProjectSettings|ApiAddresses))$/;

test("every method admits exactly the callers that it should", async (t) => {
  const { authority } = installation;
  const callers = {
    admin: await authority.issue(ADMIN),
    service: await authority.issue({ type: "service", name: "topology" }),
    agent: await authority.issue({ type: "agent", project: "default", name: "h", uid: "1" }),
    stranger: await authority.issue({ type: "user", name: "stranger" }),
  };
  const allowed = (name) => {
    if (FOR_AGENTS_TOO.test(name)) return ["admin", "service", "agent"];
    if (/^(requestRemoval|retryMachines)$/.test(name)) return ["admin"];
    if (/^(get|list|watch|why)/.test(name)) return ["admin", "service"];
    if (/^(attach|confirm|renewCertificate)$/.test(name)) return ["agent"];
    return /^(apply|plan|delete|\w+JoinToken|\w+Host|readLogs)$/.test(name) ? ["admin"] : ["service"];
  };
  const services = Object.entries(api).filter(
    ([name]) => name.endsWith("ServiceService") && !/^(Enrolment|LifecycleHook|ProviderService)/.test(name),
  );
  assert.equal(services.length, 5);
  for (const [who, credentials] of Object.entries(callers)) {
    const connection = connect(t, credentials);
    for (const [, definition] of services) {
      for (const name of Object.keys(definition)) {
        const { code, reason } = await codeOf(connection, definition, name);
        // With no machine named, these refuse whoever asks.
        if (/^watch(All)?Containers$/.test(name)) continue;
        assert.equal(reason !== "NOT_ALLOWED", allowed(name).includes(who), `${who} calling ${name}`);
        assert.ok(
          ![status.INTERNAL, status.UNIMPLEMENTED, status.UNAVAILABLE].includes(code),
          `${name}: ${status[code]}`,
        );
      }
    }
  }
});

test("a caller with no certificate, or one from another CA, gets no further than TLS", async (t) => {
  const ca = installation.authority.certificate;
  const other = await Authority.generate(installation.id);
  for (const credentials of [{ ca }, { ...(await new Authority(other.certificate, other.key).issue(ADMIN)), ca }]) {
    assert.equal(
      (await codeOf(connect(t, credentials), api.SystemServiceService, "listProjects")).code,
      status.UNAVAILABLE,
    );
  }
  const onPublic = await codeOf(connect(t, { ca }, hub.publicAddress), api.SystemServiceService, "listProjects");
  assert.equal(onPublic.code, status.UNIMPLEMENTED);
});

test("the server checks what a gRPC client sends, and names each field", async () => {
  await oakum.withApi(async (system) => {
    const revision = await oakum.revision();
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

    const large = Array.from({ length: 17 }, (_, i) => secret(`s${i}`, { a: "x".repeat(1_000_000) }));
    await assert.rejects(system.apply({ resources: large }), /limited to 16 MiB/);
    await assert.rejects(
      system.apply({ resources: Array(5_000).fill(cluster) }),
      /10000 problems, so nothing was stored/,
    );
    await assert.rejects(system.getSecret({ project: "", name: "a\0" }), { code: status.INVALID_ARGUMENT });
    assert.equal(await oakum.revision(), revision);
  });
});

test("lists page, and watches filter, resume and expire", async () => {
  await oakum.withApi(async (system) => {
    const apply = (...resources) => system.apply({ resources });
    const names = (items) => items.map(({ metadata }) => metadata.name).join("");
    const take = async (resumeToken, amount) => {
      const messages = [];
      for await (const message of system.watchSecrets(
        { project: "", labelSelector: "set=x", resumeToken },
        AbortSignal.timeout(20_000),
      )) {
        if (messages.push(message) === amount) break;
      }
      return messages;
    };
    const summary = (messages) => messages.map(({ changed, removed }) => `${names(changed)}-${names(removed)}`);
    await apply(...[..."abc"].map((name) => secret(name, { k: "v" }, { set: "x" })));
    const query = { project: "", labelSelector: "set=x", pageSize: 2, pageToken: "" };
    const first = await system.listSecrets(query);
    await apply(secret("a", { k: "w" }, { set: "x" }), secret("z", { k: "v" }));
    const second = await system.listSecrets({ ...query, pageToken: first.nextPageToken });
    assert.deepEqual([names(first.items), names(second.items), second.nextPageToken], ["ab", "c", ""]);

    await apply(secret("b", { k: "v" }, { set: "y" }));
    await system.delete({ resource: api.Reference.fromPartial({ kind: "Secret", name: "c" }), dryRun: false });
    const messages = await take(second.resumeToken, 3);
    assert.deepEqual(summary(messages), ["a-", "-b", "-c"]);
    assert.deepEqual(summary(await take(messages[1].resumeToken, 1)), ["-c"]);
    assert.deepEqual(summary(await take("", 1)), ["a-"]);
    await store.changes.compact(0);
    for (const token of [second.resumeToken, "00000000.1"])
      await assert.rejects(take(token, 1), { code: status.OUT_OF_RANGE, reason: "RESUME_TOKEN_EXPIRED" });
  });
});

test("one trace runs from the command line through the services to the store", async () => {
  for (const command of ["plan", "apply"])
    assert.equal((await oakum.run([command, "-f", "-"], simulatedExample, tracing)).code, 0);
  const traceOf = (root) => spans.filter((span) => span.traceId === spans.find(({ name }) => name === root)?.traceId);
  const namesIn = (root) =>
    traceOf(root)
      .map(({ name }) => name.replace(/.*\//, ""))
      .sort();
  await eventually(() =>
    assert.deepEqual(namesIn("oakum plan"), ["Plan", "PlanHosts", "PlanMachines", "PlanResources", "oakum plan"]),
  );
  await eventually(() => assert.deepEqual(namesIn("oakum apply"), ["Apply", "oakum apply", "store commit"]));
  assert.match(oakum.server.output, new RegExp(`"traceId":"${traceOf("oakum apply")[0].traceId}"`));
});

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
  await oakum.converge(secretOnly("planted-two"));
  assert.deepEqual(
    (await oakum.list("hosts")).map((host) => host.status.secrets.page),
    [2, 2, 2],
  );
  assert.match(
    (await oakum.run(["apply", "-f", "-"], secretOnly("x").replace("text", "other"))).stderr,
    /HostProfile web uses the entry "text"/,
  );

  const rows = await store.sql`select body from oakum.resources union all select body from oakum.changes`;
  const overApi = await oakum.withApi((system) => system.getSecret({ project: "", name: "page" }));
  assert.deepEqual([overApi.spec.data, overApi.spec.sealed.length, overApi.status.keys], [{}, 0, ["text"]]);
  const everywhere = [
    plan,
    spans,
    await oakum.list("hosts"),
    await oakum.json(["events"]),
    await store.sql`select * from oakum.settings`,
  ];
  assert.doesNotMatch(
    JSON.stringify(everywhere) + oakum.server.output + rows.map(({ body }) => body).join(),
    /planted|PRIVATE KEY/,
  );
});

test("a join token pins the CA, expires, enrols one key, and dies with its machine", async (t) => {
  const waiting = edited(
    simulatedExample,
    "type: simulated",
    "type: simulated\n  simulated: {failingZones: [a, b, c]}",
  ).replace("replicas: 3", "replicas: 4");
  await oakum.ok(["apply", "-f", "-"], waiting);
  const { machine, stored } = await eventually(async () => {
    const machine = (await store.all(kinds.machine, "default")).find(
      ({ status }) => status.conditions[0]?.reason === "InsufficientResources",
    );
    return { machine, stored: await store.get(joinTokenKind, "default", tokenIdOf(machine)) };
  });
  const token = joinTokenFor(installation, machine);
  const join = (joinToken) =>
    enrol(
      { folder: new StateFolder(scratch()), joinToken, publicHub: hub.publicAddress, facts: api.HostFacts.create() },
      AbortSignal.timeout(20_000),
    );

  await assert.rejects(
    join(token.replace(/[0-9a-f]{64}$/, "0".repeat(64))),
    /is not the one that issued the join token/,
  );
  await assert.rejects(join(token.replace(/\.[\w-]{43}\./, `.${"A".repeat(43)}.`)), { reason: "TOKEN_UNKNOWN" });
  const enrolment = connect(t, { ca: installation.authority.certificate }, hub.publicAddress).stub(
    api.EnrolmentServiceService,
  );
  await assert.rejects(enrolment.enrol({ token, publicKey: Buffer.from("junk") }), { code: status.INVALID_ARGUMENT });

  // The provisioner extends the token of a machine that is still waiting, so the expired one is a copy.
  const expired = update(joinTokenKind, stored, { spec: { ...stored.spec, expiresAt: new Date(0) } }).resource;
  await store.commit({
    writes: [
      {
        op: "create",
        kind: joinTokenKind,
        resource: { ...expired, metadata: { ...expired.metadata, name: "old", uid: "old" } },
      },
    ],
  });
  await assert.rejects(join(token.replace(tokenIdOf(machine), "old")), { reason: "TOKEN_EXPIRED" });

  const key = generateKey();
  await enrolment.enrol({ token, publicKey: publicKeyOf(key) });
  const { certificate } = await enrolment.enrol({ token, publicKey: publicKeyOf(key) });
  const agent = connect(t, { ca: installation.authority.certificate, certificate, key });
  await assert.rejects(enrolment.enrol({ token, publicKey: publicKeyOf(generateKey()) }), { reason: "TOKEN_USED" });
  assert.deepEqual((await oakum.json(["get", "host", machine.metadata.name])).metadata.labels, {
    ...machine.metadata.labels,
    "oakum/host": machine.metadata.name,
  });

  const { send, responses } = agent.stub(api.HubServiceService).attach(AbortSignal.timeout(60_000));
  send({ message: { $case: "hello", value: api.Hello.create() } });
  const stream = responses[Symbol.asyncIterator]();
  assert.equal((await stream.next()).value.message.$case, "assignment");
  await oakum.deleteCluster("shop");
  while (!(await stream.next()).done);
  assert.equal((await codeOf(agent, api.HubServiceService, "attach")).reason, "HOST_GONE");
  await assert.rejects(join(token), { reason: "TOKEN_UNKNOWN" });
});
