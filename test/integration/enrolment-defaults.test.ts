// What the hub's public side gives away, and whom it can be reached by, when nothing has been configured.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { get } from "node:https";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { readConfig } from "../../cli/sdk/config.js";
import { HostFacts, ProvisionerServiceService } from "../../libs/api/index.js";
import { sha256 } from "../../libs/base/digest.js";
import { enrol } from "../../services/node-agent/agent/link/identity.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyStateOf } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const oakum = new Oakum();
const cacheDir = scratch();
let publicHub;

const apply = (...manifests) => oakum.applyManifest(documents(...manifests));

before(async () => {
  // The mirror starts with three files, of which only one fits its limit.
  mkdirSync(join(cacheDir, "mirror"));
  for (const name of ["a", "b", "c"]) writeFileSync(join(cacheDir, "mirror", sha256(name)), randomBytes(600_000));
  await oakum.up([], { OAKUM_CACHE_DIR: cacheDir, OAKUM_MIRROR_MAX_SIZE: "1MiB" });
  const { servers } = await oakum.withApi((_, connection) =>
    connection.stub(ProvisionerServiceService).getApiAddresses({}),
  );
  publicHub = servers[0].publicAddress;
});
after(() => oakum.server.stop());

test("a host cannot enrol under a name that a resource refers to, unless its token gives it that name", async () => {
  const byName = (name) => ({ matchLabels: { "oakum/host": name } });
  const member = { name: "member", machine: { provider: "rack", hostSelector: byName("chosen") } };
  await apply(
    profile({ selector: byName("selected") }, "own"),
    profile({ firewall: { allow: { db: { ports: [5432], fromSelector: byName("trusted") } } } }, "wall"),
    resource("Provider", "rack", { type: "static" }),
    resource("Machine", "awaited", { provider: "rack" }),
    resource("ClusterClass", "metal", { provisioner: "plain", workers: { deployments: [member] } }),
  );
  const tokenFor = async (...args) => (await oakum.json(["token", "create", ...args])).token;
  const joinAs = (hostname, joinToken) =>
    enrol(
      { folder: new StateFolder(scratch()), joinToken, publicHub, facts: HostFacts.fromPartial({ hostname }) },
      AbortSignal.timeout(60_000),
    );

  const namelessToken = await tokenFor();
  for (const [hostname, claimant] of [
    ["Selected.example.com", "HostProfile own"],
    ["trusted", "HostProfile wall"],
    ["awaited", "Machine awaited"],
    ["chosen", "ClusterClass metal"],
  ]) {
    const message = new RegExp(`${claimant} waits for a host named .*token create --name`);
    await assert.rejects(joinAs(hostname, namelessToken), { reason: "NAME_CLAIMED", message });
  }
  await joinAs("plain", namelessToken);
  for (const name of ["selected", "awaited"]) await joinAs("other", await tokenFor("--name", name));
  assert.deepEqual(await oakum.names("hosts"), ["awaited", "plain", "selected"]);
});

test("the mirrors are off without a local provider", async (t) => {
  let upstreamRequests = 0;
  const upstream = createServer((_, response) => response.end(String(++upstreamRequests))).listen(0, "127.0.0.1");
  await once(upstream, "listening");
  t.after(() => upstream.close().closeAllConnections());
  const url = `http://127.0.0.1:${upstream.address().port}`;
  await apply(resource("Project", "default", { kubernetes: { packages: { url } } }));

  const { ca } = (await readConfig(oakum.config)).credentials;
  async function fetchFromMirror(path) {
    const [response] = await once(get(`https://${publicHub}/mirror/${path}`, { ca, agent: false }), "response");
    return `${response.statusCode} ${await text(response)}`;
  }
  assert.match(await fetchFromMirror("kubernetes/default/0/core:/stable:/v1.35/deb/Release"), /^404/);
  assert.equal(upstreamRequests, 0);
  assert.match(await fetchFromMirror("debian/none/dists/none/InRelease"), /^404 the mirror is off/);
});

test("the mirror is pruned though nobody asks it for anything", () =>
  eventually(() => assert.equal(readdirSync(join(cacheDir, "mirror")).length, 1), 10_000));

const ownAddress = Object.values(networkInterfaces())
  .flat()
  .find(({ internal, family }) => !internal && family === "IPv4")?.address;

/** Starts a stand-in for LXD that only says that it is there. Resolves to the spec of a Provider that uses it. */
async function startLxd(t) {
  const socket = join(scratch(), "lxd.socket");
  const metadata = { auth: "trusted", environment: { server_clustered: false } };
  const server = createServer((_, response) => response.end(JSON.stringify({ type: "sync", metadata })));
  await once(server.listen(socket), "listening");
  t.after(() => server.close().closeAllConnections());
  return { type: "lxd", lxd: { address: socket }, images: [{ source: "debian/12/cloud" }] };
}

const waitForProvider = (pattern) =>
  eventually(async () => assert.match(readyStateOf(await oakum.get("provider", "guests")), pattern));

test("a Provider whose guests would be sent to loopback is not Ready, and starts nothing", async (t) => {
  const spec = await startLxd(t);
  await apply(resource("Provider", "guests", spec), resource("Machine", "guest", { provider: "guests" }));
  await waitForProvider(/^HubUnreachable: .*enrol at 127\.0\.0\.1:\d+, .*--listen 0\.0\.0\.0:\d+ --advertise NAME/);
  await oakum.waitForOutput(["why", "machine", "guest"], /ProviderNotReady.*--advertise NAME/);
  await oakum.ok(["machine", "remove", "guest", "--yes"]);

  await apply(resource("Provider", "guests", { ...spec, hub: oakum.server.address, publicHub }));
  await waitForProvider(/^Available/);
});

test(
  "a Provider that sends guests to an address of this machine on which nothing listens is not Ready",
  unless(ownAddress ? undefined : "this machine has no address but loopback"),
  async (t) => {
    const address = `${ownAddress}:${await freePort()}`;
    await apply(resource("Provider", "guests", { ...(await startLxd(t)), hub: address, publicHub: address }));
    await waitForProvider(/^HubUnreachable: .*where nothing listens/);
  },
);
