import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, utimesSync } from "node:fs";
import { createServer, get } from "node:http";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { pino } from "pino";
import { sha256 } from "../../../../libs/base/digest.js";
import { eventually } from "../../../../test/support/eventually.js";
import { scratch } from "../../../../test/support/scratch.js";
import { DownloadCache } from "./download-cache.js";
import { KubernetesMirror } from "./kubernetes.js";

async function serving(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

test("the mirror follows redirects, caches a project's packages and reaches nothing else", async (t) => {
  const asked = [];
  let answer = [200, "one"];
  const upstream = await serving(t, ({ url }, response) => {
    if (!url.startsWith("/cdn/")) return response.writeHead(302, { location: `/cdn${url}` }).end();
    asked.push(url);
    const [code, body] = url.includes("missing") ? [404, "no"] : answer;
    response.writeHead(code).end(body);
  });
  const sources = {
    shop: { packages: { url: `http://127.0.0.1:${upstream}/k8s/` } },
    disk: { packages: { url: "file:/etc" } },
  };
  const folder = scratch();
  const mirror = new KubernetesMirror(folder, { sourcesOf: async (name) => sources[name] }, pino({ level: "silent" }));
  const port = await serving(t, (request, response) => mirror.serve(request, response));
  async function ask(path) {
    const [response] = await once(get({ host: "127.0.0.1", port, path: `/mirror/kubernetes/${path}` }), "response");
    const body = await text(response);
    return response.statusCode === 200 ? body : response.statusCode;
  }
  const age = () =>
    readdirSync(folder).map((name) => utimesSync(join(folder, name), new Date(), Date.now() / 1_000 - 3_600));
  const minor = "shop/0123abcd/core:/stable:/v1.34/deb";
  const deb = `${minor}/./amd64/kubelet_1.34.3-1.1_amd64.deb`;
  const index = `${minor.replaceAll(":", "%3a")}/InRelease`;

  assert.deepEqual(await Promise.all([ask(deb), ask(deb)]), ["one", "one"]);
  assert.deepEqual([await ask(index), await ask(index)], ["one", "one"]);
  const files = ["amd64/kubelet_1.34.3-1.1_amd64.deb", "InRelease"];
  assert.deepEqual(
    asked.splice(0),
    files.map((file) => `/cdn/k8s/core:/stable:/v1.34/deb/${file}`),
  );

  answer = [200, "two"];
  age();
  assert.deepEqual([await ask(deb), await ask(index), await ask(`${minor}/missing.deb`)], ["one", "two", 404]);
  answer = [503, "down"];
  age();
  assert.deepEqual([await ask(index), await ask(`${minor}/new.deb`)], ["two", 502]);

  asked.length = 0;
  const strays = [
    ...["nobody", "disk"].map((project) => `${minor.replace("shop", project)}/InRelease`),
    "shop/0123abcd/private",
    `${minor}/../../../private`,
    `${minor}/%2e%2e/private`,
  ];
  for (const path of strays) assert.equal(await ask(path), 404, path);
  assert.deepEqual(asked, []);
});

test("readers get a file while it arrives, and one with a wrong digest is not kept", async () => {
  const folder = scratch();
  const chunks = new PassThrough();
  const cache = new DownloadCache(folder);
  const wanted = { key: "k", freshForMs: 60_000, sha256: sha256("right"), fetch: async () => ({ chunks }) };
  const readers = [await cache.get(wanted), await cache.get(wanted)].map((got) => got.chunks[Symbol.asyncIterator]());
  chunks.write("wr");
  for (const reader of readers) assert.equal(String((await reader.next()).value), "wr");
  chunks.end("ong");
  for (const reader of readers) await assert.rejects(text(reader), /does not have its digest/);
  await eventually(() => assert.deepEqual(readdirSync(folder), []));

  const again = await cache.get({ ...wanted, fetch: async () => ({ chunks: [Buffer.from("right")] }) });
  assert.equal(await text(again.chunks), "right");
  assert.equal(await text((await cache.get({ ...wanted, fetch: assert.fail })).chunks), "right");
});
