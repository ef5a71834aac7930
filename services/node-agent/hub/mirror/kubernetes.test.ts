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

/** Starts an HTTP server that closes with the test, and resolves to its port. */
async function startServer(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

test("the mirror follows redirects, caches a project's packages and reaches nothing else", async (t) => {
  const upstreamRequests = [];
  let upstreamReply = [200, "one"];
  const upstreamPort = await startServer(t, ({ url }, response) => {
    if (!url.startsWith("/cdn/")) return response.writeHead(302, { location: `/cdn${url}` }).end();
    upstreamRequests.push(url);
    const [code, body] = url.includes("missing") ? [404, "no"] : upstreamReply;
    response.writeHead(code).end(body);
  });
  const sources = {
    shop: { packages: { url: `http://127.0.0.1:${upstreamPort}/k8s/` } },
    disk: { packages: { url: "file:/etc" } },
  };
  const folder = scratch();
  const mirror = new KubernetesMirror(folder, { sourcesOf: async (name) => sources[name] }, pino({ level: "silent" }));
  const port = await startServer(t, (request, response) => mirror.serve(request, response));
  async function download(path) {
    const [response] = await once(get({ host: "127.0.0.1", port, path: `/mirror/kubernetes/${path}` }), "response");
    const body = await text(response);
    return response.statusCode === 200 ? body : response.statusCode;
  }
  function expireCache() {
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), new Date(), Date.now() / 1_000 - 3_600);
  }
  const minor = "shop/0123abcd/core:/stable:/v1.34/deb";
  const deb = `${minor}/./amd64/kubelet_1.34.3-1.1_amd64.deb`;
  const index = `${minor.replaceAll(":", "%3a")}/InRelease`;

  // Each file is fetched only once, even for two clients at the same time.
  assert.deepEqual(await Promise.all([download(deb), download(deb)]), ["one", "one"]);
  assert.deepEqual([await download(index), await download(index)], ["one", "one"]);
  const files = ["amd64/kubelet_1.34.3-1.1_amd64.deb", "InRelease"];
  assert.deepEqual(
    upstreamRequests.splice(0),
    files.map((file) => `/cdn/k8s/core:/stable:/v1.34/deb/${file}`),
  );

  // An old index is fetched again, but a package is not.
  upstreamReply = [200, "two"];
  expireCache();
  assert.deepEqual(
    [await download(deb), await download(index), await download(`${minor}/missing.deb`)],
    ["one", "two", 404],
  );

  // While the upstream server fails, the cached index is still served.
  upstreamReply = [503, "down"];
  expireCache();
  assert.deepEqual([await download(index), await download(`${minor}/new.deb`)], ["two", 502]);

  // A path outside the repository never reaches the upstream server.
  upstreamRequests.length = 0;
  const forbiddenPaths = [
    ...["nobody", "disk"].map((project) => `${minor.replace("shop", project)}/InRelease`),
    "shop/0123abcd/private",
    `${minor}/../../../private`,
    `${minor}/%2e%2e/private`,
  ];
  for (const path of forbiddenPaths) assert.equal(await download(path), 404, path);
  assert.deepEqual(upstreamRequests, []);
});

test("readers get a file while it arrives, and one with a wrong digest is not kept", async () => {
  const folder = scratch();
  const chunks = new PassThrough();
  const cache = new DownloadCache(folder);
  const request = { key: "k", freshForMs: 60_000, sha256: sha256("right"), fetch: async () => ({ chunks }) };
  const readers = [await cache.get(request), await cache.get(request)].map((file) =>
    file.chunks[Symbol.asyncIterator](),
  );
  chunks.write("wr");
  for (const reader of readers) assert.equal(String((await reader.next()).value), "wr");

  chunks.end("ong");
  for (const reader of readers) await assert.rejects(text(reader), /does not have its digest/);
  await eventually(() => assert.deepEqual(readdirSync(folder), []));

  const again = await cache.get({ ...request, fetch: async () => ({ chunks: [Buffer.from("right")] }) });
  assert.equal(await text(again.chunks), "right");
  assert.equal(await text((await cache.get({ ...request, fetch: assert.fail })).chunks), "right");
});
