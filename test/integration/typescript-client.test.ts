// The TypeScript client that the package exports, against a running server.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { readConfig } from "../../cli/sdk/config.js";
import { connect, isReady, OakumError, parseManifest } from "../../cli/sdk/index.js";
import { messageReader } from "../support/calls.js";
import { edited } from "../support/edit-text.js";
import { Oakum } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";

const oakum = new Oakum();
// One test restarts the server, which must then come back on the same address.
const listen = ["--listen", `127.0.0.1:${await freePort()}`, "--listen-public", "127.0.0.1:0"];
before(() => oakum.up(listen));
after(() => oakum.server.stop());

const deadline = () => AbortSignal.timeout(120_000);
const names = (resources) => resources.map(({ metadata }) => metadata.name);

describe("the TypeScript client", () => {
  let client;
  before(async () => (client = await connect({ config: oakum.config })));
  after(() => client.close());

  const storeSecret = (name, label) =>
    client.system.apply({
      resources: [
        {
          kind: {
            $case: "secret",
            value: { metadata: { name, labels: { set: label } }, spec: { data: { key: "text" } } },
          },
        },
      ],
    });

  test("connects with credentials alone, and at once refuses a server that it cannot verify", async () => {
    const { address, credentials } = await readConfig(oakum.config);
    const direct = await connect({ address, credentials, config: join(scratch(), "absent.yaml") });
    assert.deepEqual((await direct.nodeAgent.listHosts({ labelSelector: "no=such" })).items, []);
    direct.close();
    await assert.rejects(connect({ address, credentials: { ...credentials, ca: credentials.certificate } }), {
      name: "OakumError",
      code: "UNAVAILABLE",
      reason: "",
    });
  });

  test("gives errors their code, reason and violations, also those of a batch's items", async () => {
    await assert.rejects(client.topology.getCluster(), {
      code: "INVALID_ARGUMENT",
      reason: "INVALID_REQUEST",
      violations: [{ field: "name", description: "is required" }],
    });
    await assert.rejects(messageReader(client.topology.watchClusters({ project: "absent" })), { code: "NOT_FOUND" });
    const { results } = await client.provisioner.getMachines({ machines: ["absent"] });
    const { code, reason } = OakumError.fromStatus(results[0].error);
    assert.deepEqual([code, reason], ["NOT_FOUND", "NOT_FOUND"]);
  });

  test("reads manifests, and gives the file, line and column of a problem", async () => {
    const text = "apiVersion: oakum/v1\nkind: Cluster\nmetadata: {name: shop}\nspec: {class: elsewhere}\n";
    const { resources } = await parseManifest(text);
    assert.equal(resources[0].kind.value.spec.class, "elsewhere");
    assert.equal(isReady(resources[0].kind.value), false);
    await assert.rejects(parseManifest(edited(text, "class", "clas"), { file: "shop.yaml" }), {
      reason: "INVALID_MANIFEST",
      message: /^shop\.yaml:4:8: spec\.clas: .*"class"/m,
    });
    await assert.rejects(parseManifest("# nothing\n"), { reason: "INVALID_MANIFEST" });
  });

  test("a watch throws when its signal aborts, and ends when the client is closed", async () => {
    const own = await connect({ config: oakum.config });
    const stop = new AbortController();
    const aborted = messageReader(own.system.watchProjects({}, { signal: stop.signal }));
    const closed = messageReader(own.provisioner.watchApiAddresses());
    await Promise.all([aborted(), closed()]);
    stop.abort(new Error("enough"));
    await assert.rejects(aborted, /enough/);
    const last = closed();
    own.close();
    assert.equal(await last, undefined);
  });

  test("an expired token gives one whole snapshot, however large", async () => {
    const profiles = ["a", "b", "c", "d"].map((name) => ({
      kind: {
        $case: "hostProfile",
        value: {
          metadata: { name, labels: { set: "large" } },
          spec: { files: { "/srv/large": { content: "x".repeat(900_000) } } },
        },
      },
    }));
    await client.system.apply({ resources: profiles });
    const request = { labelSelector: "set=large", resumeToken: "00000000.1" };
    const { snapshot, changed } = await messageReader(
      client.nodeAgent.watchHostProfiles(request, { signal: deadline() }),
    )();
    assert.deepEqual([snapshot, names(changed).sort()], [true, ["a", "b", "c", "d"]]);
  });

  test("watches outlast a restart of the server, and neither miss nor repeat anything", async () => {
    await storeSecret("before", "restart");
    const watch = { labelSelector: "set=restart" };
    const retries = [];
    const options = { signal: deadline(), onRetry: (error) => retries.push(error) };
    const typed = messageReader(client.system.watchSecrets(watch, options));
    const untyped = messageReader(client.system.watchResources({ kinds: ["Secret"], watch }, options));
    const [first] = await Promise.all([typed(), untyped()]);
    assert.deepEqual([first.snapshot, names(first.changed)], [true, ["before"]]);

    const pending = Promise.all([typed(), untyped()]);
    await oakum.server.stop();
    await oakum.up(listen);
    const secret = { apiVersion: "oakum/v1", kind: "Secret", spec: { data: { key: "text" } } };
    const metadata = { name: "after", labels: { set: "restart" } };
    await oakum.applyManifest(JSON.stringify({ ...secret, metadata }));
    const [one, other] = await pending;
    assert.deepEqual([one.snapshot, names(one.changed)], [false, ["after"]]);
    assert.deepEqual([other.snapshot, names(other.changed.map(({ kind }) => kind.value))], [false, ["after"]]);
    assert.ok(retries.some(({ code }) => code === "UNAVAILABLE"));
  });
});
