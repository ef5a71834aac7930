// A copy of Postgres's folder is put back, as by a point-in-time restore, or a failover to a standby that was behind.

import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { Cloud, clusterOf } from "../support/cloud.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { documents } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { query, TcpPostgres } from "../support/tcp-postgres.js";

const VERSIONS = ["v1", "v2", "v3"];

const markPaths = (cloud) => [...cloud.instances.values()].map(({ stateDir }) => join(stateDir, "history-mark"));

/** Resolves to the version of the page that each host has. */
function pagesOf(cloud) {
  async function pageOf(instance) {
    const { files } = await instance.system;
    for (const version of VERSIONS) {
      const wanted = { content: `${version}\n`, mode: "", owner: "", group: "" };
      if ((await files.observe("/var/www/html/index.html", wanted)).differs?.length === 0) return version;
    }
  }
  return Promise.all([...cloud.instances.values()].map(pageOf));
}

/** Returns the term of each service's lease. A term goes up whenever a process starts to lead. */
async function leaseTerms(server) {
  const rows = await query(server.url, "select name, term from oakum.leases");
  return Object.fromEntries(rows.map(({ name, term }) => [name, term]));
}

/** The circumstances in which the old copy is put back. Each leaves oakum running. */
const WAYS = {
  async "while oakum runs"({ putBack }) {
    await putBack();
  },
  async "while oakum is stopped, and no agent can tell"({ oakum, cloud, putBack, start }) {
    await oakum.server.stop();
    await putBack();
    for (const path of markPaths(cloud)) rmSync(path, { force: true });
    await cloud.restartAgents();
    await start();
  },
  async "with oakum's data folder, so that only the agents can tell"({ oakum, cloud, server, putBack, start }) {
    await oakum.server.stop();
    await putBack();
    rmSync(join(oakum.dataDir, "history"), { recursive: true, force: true });
    // The agents take a while to call, as they do after an outage.
    await cloud.stopAgents();
    const { calls } = cloud;
    // The copy has the leases of the earlier run, so only a new term shows that a service leads again.
    const oldTerms = await leaseTerms(server);
    await start();
    // The hub leads at once. Without a head start for the agents, the provisioner would lead by then too.
    const leaders = await eventually(async () => {
      const terms = await leaseTerms(server);
      const services = Object.keys(terms).filter((service) => terms[service] !== oldTerms[service]);
      assert.ok(services.includes("node-agent"));
      return services;
    });
    assert.deepEqual(leaders, ["node-agent"]);
    assert.equal(cloud.calls, calls, "the provider was called before the agents could be heard");
    await cloud.restartAgents();
  },
};

function describeWay([way, goBack]) {
  describe(way, { concurrency: 1 }, () => {
    const oakum = new Oakum();
    const cloud = new Cloud();

    const test = sequentialTests(async () => oakum.server.output.replace(/^.*"level":"debug".*\n/gm, ""));
    const manifestOf = (page, replicas) =>
      documents(
        edited(cloud.manifest({ harvest: "all", harvestAfter: "100ms" }), "Managed by oakum", page),
        clusterOf("shop", replicas),
      );
    const isPaused = async () =>
      oakum.withApi(async (api) => (await api.describeInstallation({})).status.restore?.paused === true);
    let server;
    let start;
    let ann;
    let bob;

    before(async () => {
      cloud.passesForReal = true;
      [server] = await Promise.all([TcpPostgres.create(), cloud.start()]);
      const listen = `127.0.0.1:${await freePort()}`;
      start = () => oakum.up(["--database-url", server.url, "--listen", listen, "--listen-public", "127.0.0.1:0"]);
      await start();
    });
    after(async () => {
      await Promise.all([oakum.server.stop(), cloud.stop()]);
      await server.stop();
    });

    test("oakum notices before anything old reaches a host or a provider", async () => {
      await oakum.converge(manifestOf("v1", 1));
      ann = await oakum.createUser("ann", "--role", "viewer");
      bob = await oakum.createUser("bob", "--role", "viewer");
      const putBack = await server.keepCopy();
      // The restart that the copy takes has lost nothing, and must not pause.
      await eventually(() => oakum.converge(manifestOf("v2", 2), "1m"));
      await oakum.ok(["identity", "revoke", "ann"]);

      await goBack({ oakum, cloud, server, putBack, start });
      await eventually(async () => assert.equal(await isPaused(), true));
      await eventually(async () => {
        const { differences } = await oakum.json(["resume", "--plan"]);
        const reasons = differences.map(({ reason }) => reason).filter((reason) => reason !== "Suspended");
        assert.deepEqual(reasons.sort(), ["OtherState", "UnknownAgent", "UnknownInstances"]);
      });
      assert.deepEqual(await pagesOf(cloud), ["v2", "v2"]);
      assert.equal(cloud.made, 2);
      assert.match(oakum.server.output, /the database went back in time; oakum only observes/);
    });

    test("an identity that was revoked meanwhile stays refused", async () => {
      assert.match((await ann.run(["get", "clusters"])).stderr, /ann is suspended/);
      // Only a process that kept running knows which identities were not revoked.
      assert.equal((await bob.run(["get", "clusters"])).code, way === "while oakum runs" ? 0 : 1);
    });

    test("once resumed, oakum acts, and neither an old mark nor a made-up one pauses it again", async () => {
      await oakum.applyManifest(manifestOf("v3", 1));
      await oakum.ok(["resume", "--yes"]);
      await eventually(async () => assert.deepEqual(await pagesOf(cloud), ["v3", "v2"]));

      const [{ era }] = await query(server.url, "select era from oakum.head");
      const [known] = markPaths(cloud);
      await cloud.stopAgents();
      const forged = `${era}.999999999.${readFileSync(known, "utf8").split(".")[2]}`;
      writeFileSync(known, forged);
      await cloud.restartAgents();
      await eventually(() => assert.notEqual(readFileSync(known, "utf8"), forged));
      assert.equal(await isPaused(), false);
    });
  });
}

describe("the database goes back in time", { concurrency: true }, () => {
  Object.entries(WAYS).forEach(describeWay);
});
