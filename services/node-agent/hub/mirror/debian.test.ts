import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, utimesSync } from "node:fs";
import { createServer, get } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { pino } from "pino";
import { parseSources } from "../../../../libs/debian/sources.js";
import { scratch } from "../../../../test/support/scratch.js";
import { DebianMirror } from "./debian.js";

const DAY_MS = 86_400_000;

/** Starts an HTTP server that closes with the test, and resolves to its port. */
async function startServer(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  return server.address().port;
}

test("the mirror caches the configured archive and reaches nothing else", async (t) => {
  const upstreamRequests = [];
  let upstreamReply = [200, "one"];
  const upstreamPort = await startServer(t, (request, response) => {
    upstreamRequests.push(decodeURIComponent(request.url));
    const [code, body] = request.url.includes("missing") ? [404, "no"] : upstreamReply;
    response.writeHead(code, { "content-length": body.length }).end(body);
  });
  const folder = scratch();
  const mirror = new DebianMirror(
    folder,
    async () => [{ codename: "sid", url: `http://127.0.0.1:${upstreamPort}/debian/` }],
    pino({ level: "silent" }),
    async () => true,
  );
  const port = await startServer(t, (request, response) => mirror.serve(request, response));
  const download = async (path) => {
    const [response] = await once(
      get({ host: "127.0.0.1", port, path: `/mirror/debian/${path}`, agent: false }),
      "response",
    );
    const body = await text(response);
    return response.statusCode === 200 ? body : response.statusCode;
  };
  function expireCache() {
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), 1, 1);
  }
  const deb = "sid/pool/a_1%2bb1%7erc.deb";
  const index = "sid/dists/sid/InRelease";

  // Each file is fetched only once, even for two clients at the same time.
  assert.deepEqual(await Promise.all([download(deb), download(deb)]), ["one", "one"]);
  assert.deepEqual([await download(index), await download(index)], ["one", "one"]);
  assert.deepEqual(upstreamRequests.splice(0), ["/debian/pool/a_1+b1~rc.deb", "/debian/dists/sid/InRelease"]);

  // An old index is fetched again, but a package is not.
  upstreamReply = [200, "two"];
  expireCache();
  assert.deepEqual(
    [await download(deb), await download(index), await download("sid/pool/missing.deb")],
    ["one", "two", 404],
  );

  // While the upstream server fails, the cached index is still served.
  upstreamReply = [403, "down"];
  expireCache();
  assert.deepEqual([await download(index), await download("sid/pool/new.deb")], ["two", 502]);

  // A path outside the repository never reaches the upstream server.
  upstreamRequests.length = 0;
  for (const path of [
    "other/pool/a.deb",
    "sid/private",
    "sid/pool/../../private",
    "sid/pool/%2e%2e/private",
    "sid/pool/a?b",
  ]) {
    assert.equal(await download(path), 404, path);
  }
  assert.deepEqual(upstreamRequests, []);
});

test("the mirror stays within its size, and drops the oldest files first", async (t) => {
  process.env.OAKUM_MIRROR_MAX_SIZE = "1MiB";
  t.after(() => delete process.env.OAKUM_MIRROR_MAX_SIZE);
  const upstreamRequests = [];
  const body = "x".repeat(300_000);
  const upstreamPort = await startServer(t, (request, response) => {
    upstreamRequests.push(request.url);
    response.writeHead(200, { "content-length": body.length }).end(body);
  });
  const folder = scratch();
  const sources = async () => [{ codename: "sid", url: `http://127.0.0.1:${upstreamPort}/` }];
  const mirror = new DebianMirror(folder, sources, pino({ level: "silent" }), async () => true);
  const port = await startServer(t, (request, response) => mirror.serve(request, response));
  const download = async (name) => (await fetch(`http://127.0.0.1:${port}/mirror/debian/sid/pool/${name}`)).text();

  for (const name of "abcdef") assert.equal(await download(name), body);
  assert.equal(readdirSync(folder).length, 3);
  upstreamRequests.length = 0;
  for (const name of "fa") assert.equal(await download(name), body);
  assert.deepEqual(upstreamRequests, ["/pool/a"]);

  await mirror.prune(Date.now() + 29 * DAY_MS);
  assert.equal(readdirSync(folder).length, 3);
  await mirror.prune(Date.now() + 31 * DAY_MS);
  assert.deepEqual(readdirSync(folder), []);
});

test("only Debian's own release, updates and security archives count as sources", () => {
  const targets = [
    "Vendor|main|https://vendor.example/|one",
    "Debian|main|http://a.example/d|one-backports",
    "Debian|main|http://s.example/|one-security",
    "Debian|contrib|http://c.example/|one",
    "Debian|main|http://a.example/d|one",
  ];
  assert.deepEqual(parseSources(targets.join("\n")), [
    { url: "http://a.example/d/", codename: "one" },
    { url: "http://s.example/", codename: "one-security" },
  ]);
});
