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

async function serving(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  return server.address().port;
}

test("the mirror caches the configured archive and reaches nothing else", async (t) => {
  const asked = [];
  let answer = [200, "one"];
  const upstream = await serving(t, (request, response) => {
    asked.push(decodeURIComponent(request.url));
    const [code, body] = request.url.includes("missing") ? [404, "no"] : answer;
    response.writeHead(code, { "content-length": body.length }).end(body);
  });
  const folder = scratch();
  const mirror = new DebianMirror(
    folder,
    async () => [{ codename: "sid", url: `http://127.0.0.1:${upstream}/debian/` }],
    pino({ level: "silent" }),
    async () => true,
  );
  const port = await serving(t, (request, response) => mirror.serve(request, response));
  const ask = async (path) => {
    const [response] = await once(
      get({ host: "127.0.0.1", port, path: `/mirror/debian/${path}`, agent: false }),
      "response",
    );
    const body = await text(response);
    return response.statusCode === 200 ? body : response.statusCode;
  };
  const age = () => readdirSync(folder).map((name) => utimesSync(join(folder, name), 1, 1));
  const deb = "sid/pool/a_1%2bb1%7erc.deb";
  const index = "sid/dists/sid/InRelease";

  assert.deepEqual(await Promise.all([ask(deb), ask(deb)]), ["one", "one"]);
  assert.deepEqual([await ask(index), await ask(index)], ["one", "one"]);
  assert.deepEqual(asked.splice(0), ["/debian/pool/a_1+b1~rc.deb", "/debian/dists/sid/InRelease"]);

  answer = [200, "two"];
  age();
  assert.deepEqual([await ask(deb), await ask(index), await ask("sid/pool/missing.deb")], ["one", "two", 404]);
  answer = [403, "down"];
  age();
  assert.deepEqual([await ask(index), await ask("sid/pool/new.deb")], ["two", 502]);

  asked.length = 0;
  for (const path of [
    "other/pool/a.deb",
    "sid/private",
    "sid/pool/../../private",
    "sid/pool/%2e%2e/private",
    "sid/pool/a?b",
  ]) {
    assert.equal(await ask(path), 404, path);
  }
  assert.deepEqual(asked, []);
});

test("the mirror stays within its size, and drops the oldest files first", async (t) => {
  process.env.OAKUM_MIRROR_MAX_SIZE = "1MiB";
  t.after(() => delete process.env.OAKUM_MIRROR_MAX_SIZE);
  const asked = [];
  const body = "x".repeat(300_000);
  const upstream = await serving(t, (request, response) => {
    asked.push(request.url);
    response.writeHead(200, { "content-length": body.length }).end(body);
  });
  const folder = scratch();
  const sources = async () => [{ codename: "sid", url: `http://127.0.0.1:${upstream}/` }];
  const mirror = new DebianMirror(folder, sources, pino({ level: "silent" }), async () => true);
  const port = await serving(t, (request, response) => mirror.serve(request, response));
  const ask = async (name) => (await fetch(`http://127.0.0.1:${port}/mirror/debian/sid/pool/${name}`)).text();

  for (const name of "abcdef") assert.equal(await ask(name), body);
  assert.equal(readdirSync(folder).length, 3);
  asked.length = 0;
  for (const name of "fa") assert.equal(await ask(name), body);
  assert.deepEqual(asked, ["/pool/a"]);

  await mirror.prune(Date.now() + 29 * 86_400_000);
  assert.equal(readdirSync(folder).length, 3);
  await mirror.prune(Date.now() + 31 * 86_400_000);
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
