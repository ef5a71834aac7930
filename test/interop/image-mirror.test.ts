// The hub's mirror in front of a real registry that wants tokens, and sends its blobs' readers elsewhere.
import assert from "node:assert/strict";
import { createHash, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pino } from "pino";
import { request } from "undici";
import { findProgram } from "../../libs/base/programs.js";
import { KubernetesMirror } from "../../services/node-agent/hub/mirror/kubernetes.js";
import { basicLogin } from "../../services/node-agent/hub/mirror/upstream.js";
import { pushImage, selfSigned, startRegistry } from "../kubernetes/registry.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const LAYER = Buffer.from("a layer ".repeat(100_000));
const LAYER_DIGEST = `sha256:${createHash("sha256").update(LAYER).digest("hex")}`;
const MANIFEST = "application/vnd.oci.image.manifest.v1+json";

describe("the mirror of images", unless(findProgram("apt-get") ? undefined : "the registry comes from Debian"), () => {
  const storage = scratch();
  const servers = [];
  /**
   * What the upstream's servers have received: the scopes and logins of token requests, and the logins of blob
   * requests.
   */
  const received = { tokens: [], logins: [], blobs: [] };
  const project = { password: "right", tokenSeconds: 300 };
  let registry;
  let hub;

  async function serve(handler) {
    const server = createServer(handler).listen(0, "127.0.0.1");
    servers.push(server);
    await once(server, "listening");
    return `http://127.0.0.1:${server.address().port}`;
  }

  /** Returns a signed JWT that grants a scope, as a registry's token service does. */
  function tokenFor(scope, { key, certificate }) {
    const [type, name, actions] = scope.split(":");
    const header = { alg: "RS256", x5c: [new X509Certificate(readFileSync(certificate)).raw.toString("base64")] };
    const exp = Math.floor(Date.now() / 1_000) + project.tokenSeconds;
    const claims = { iss: "tokens", aud: "images", exp, access: [{ type, name, actions: [actions] }] };
    const signed = [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${signed}.${sign("sha256", Buffer.from(signed), readFileSync(key)).toString("base64url")}`;
  }

  async function pull(path, { method = "GET", login = basicLogin("shop", "for-hosts") } = {}) {
    const headers = { accept: MANIFEST, authorization: login };
    const answer = await fetch(`${hub}/mirror/images/${path}`, { method, headers });
    return Object.assign(answer, { content: Buffer.from(await answer.arrayBuffer()) });
  }

  before(async () => {
    // The images are pushed through a registry that needs no login.
    const openRegistry = await startRegistry(storage);
    const layer = join(scratch(), "layer");
    writeFileSync(layer, LAYER);
    for (const name of ["team/app:1", "team/other:1", "team/public:1"])
      await pushImage(openRegistry.url, name, [layer], {});
    await openRegistry.stop();

    const issuer = await selfSigned("127.0.0.1");
    const realm = await serve(({ url, headers }, response) => {
      const scope = new URL(url, "http://any").searchParams.get("scope");
      received.tokens.push(scope);
      received.logins.push(headers.authorization);
      const isPublic = scope.includes("team/public");
      if (!isPublic && headers.authorization !== basicLogin("nodes", "right")) return response.writeHead(401).end();
      response.end(JSON.stringify({ token: tokenFor(scope, issuer) }));
    });
    const baseurl = await serve(({ url, headers }, response) => {
      received.blobs.push(headers.authorization);
      response.end(readFileSync(join(storage, url)));
    });

    registry = await startRegistry(storage, {
      auth: { token: { realm, service: "images", issuer: "tokens", rootcertbundle: issuer.certificate } },
      middleware: { storage: [{ name: "redirect", options: { baseurl } }] },
    });

    const redirector = await serve(({ url }, response) =>
      response.writeHead(307, { location: registry.url + url }).end(),
    );
    const login = { username: "nodes", password: { name: "s", key: "k" } };
    const registries = {
      "example.com": { mirror: registry.url, ...login },
      "front.example.com": { mirror: redirector, ...login },
    };

    const projects = {
      sourcesOf: async (name) => ({ shop: { registries }, other: {} })[name],
      secretEntry: async () => project.password,
      imagesPassword: (name) => (name === "shop" ? "for-hosts" : "another"),
    };
    const mirror = new KubernetesMirror(join(scratch(), "mirror"), projects, pino({ level: "silent" }));
    hub = await serve((incoming, response) => mirror.serve(incoming, response));
  });
  after(async () => {
    for (const server of servers) server.close().closeAllConnections();
    await registry.stop();
  });

  test("it answers a challenge once, and passes a manifest on with its type and digest", async () => {
    assert.equal((await request(`${registry.url}/v2/team/app/manifests/1`)).statusCode, 401);
    const head = await pull("shop/example.com/v2/team/app/manifests/1?ns=example.com", { method: "HEAD" });
    const digest = head.headers.get("docker-content-digest");
    const { content, headers } = await pull(`shop/example.com/v2/team/app/manifests/${digest}`);
    assert.equal(digest, `sha256:${createHash("sha256").update(content).digest("hex")}`);
    assert.deepEqual(head.headers.get("content-length"), String(content.length));
    assert.deepEqual(headers.get("content-type"), MANIFEST);
    assert.deepEqual(received.tokens.splice(0), ["repository:team/app:pull"]);
    assert.equal((await pull("shop/example.com/v2/team/app/manifests/2")).status, 404);
  });

  test("it follows a blob's redirect without the token, and fetches it once for all hosts", async () => {
    const blob = () => pull(`shop/example.com/v2/team/app/blobs/${LAYER_DIGEST}`);
    for (const { content } of [...(await Promise.all([blob(), blob(), blob()])), await blob()]) {
      assert.ok(content.equals(LAYER));
    }
    assert.deepEqual(received.blobs, [undefined]);
  });

  test("a challenge that comes after a redirect is answered there, without the login", async () => {
    received.logins.length = 0;
    assert.equal((await pull("shop/front.example.com/v2/team/public/manifests/1")).status, 200);
    assert.deepEqual(received.logins, [undefined]);
  });

  test("only a project's own hosts may pull, and only from the registries that it names", async () => {
    received.tokens.length = 0;
    const path = `example.com/v2/team/app/blobs/${LAYER_DIGEST}`;
    for (const login of ["", basicLogin("shop", "guess"), basicLogin("other", "another")]) {
      assert.equal((await pull(`shop/${path}`, { login })).status, 403);
    }

    const unnamed = await pull(`other/${path}`, { login: basicLogin("other", "another") });
    assert.equal(unnamed.status, 403);
    assert.equal(unnamed.statusText, "Add example.com to the Project's kubernetes.registries, to pull from it");
    assert.equal((await pull("shop/example.com/v2/_catalog")).status, 404);
    assert.equal((await pull("shop/example.com/v2/team/app/manifests/1", { method: "DELETE" })).status, 405);
    assert.deepEqual(received.tokens, []);
  });

  test("a wrong password is reported to the host, and a token that has expired is replaced", async () => {
    const manifest = () => pull("shop/example.com/v2/team/other/manifests/1");
    project.password = "wrong";
    assert.equal((await manifest()).statusText, "The hub cannot fetch this from its upstream: it answered 401");
    Object.assign(project, { password: "right", tokenSeconds: -3_600 });
    assert.equal((await manifest()).status, 502);
    project.tokenSeconds = 300;
    assert.equal((await manifest()).status, 200);
  });
});
