// The dashboard in a real Chromium, against `oakum up` with simulated hosts. The tests build on each other.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { after, before, describe, test as testAlone } from "node:test";
import { chromium } from "playwright-core";
import { indexFleet } from "../../cli/dashboard/fleet.js";
import { renderPage } from "../../cli/dashboard/pages/page.js";
import { kinds } from "../../libs/api/kinds.js";
import { findProgram } from "../../libs/base/programs.js";
import { Store } from "../../libs/store/store.js";
import { eventually, inOrder, unless } from "../support/basics.js";
import { documents, profile, resource } from "../support/manifests.js";
import { CLI, Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { installProgram } from "../support/tools.js";

const PATIENCE_MS = 90_000;
const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </script>';
const OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

const provider = (simulated = {}) => resource("Provider", "lab", { type: "simulated", zones: ["a", "b"], simulated });
const fleet = documents(
  provider(),
  profile({}),
  resource("Machine", "solo", { provider: "lab", profiles: "web" }),
  resource("ClusterClass", "small", {
    provisioner: "kubeadm",
    controlPlane: { machine: { provider: "lab" } },
    workers: { pools: { name: "batch", machine: { provider: "lab" } } },
  }),
);
const cluster = (version, jobs = {}) =>
  JSON.stringify({
    apiVersion: "oakum/v1",
    kind: "Cluster",
    metadata: { name: "prod", labels: { stage: "live" }, annotations: { note: `${MARKUP}\u202e\u009b` } },
    spec: {
      class: "small",
      version,
      endpoint: { address: "192.0.2.100", port: 6443 },
      controlPlane: { replicas: 1 },
      workers: { pools: { name: "jobs", class: "batch", replicas: 2, ...jobs } },
    },
  });

describe("the dashboard", unless(await installProgram("chromium", "chromium")), () => {
  const test = inOrder();
  const oakum = new Oakum();
  const [complaints, fetched] = [[], []];
  let postgres, database, dashboard, url, browser, page;

  const up = () => oakum.up(["--database-url", database], { OAKUM_LOG_LEVEL: "warn" });
  const apply = (manifest) => oakum.ok(["apply", "-f", "-"], manifest);
  const section = (name) => page.getByRole("region", { name, exact: true });
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  const shows = (part, pattern) =>
    eventually(async () => assert.match((await part.allInnerTexts()).join("\n"), pattern), PATIENCE_MS);

  before(async () => {
    postgres = await startPostgres();
    database = await postgres.newDatabase();
    await up();
    dashboard = spawn(process.execPath, [CLI, "dashboard"], { env: { ...process.env, OAKUM_CONFIG: oakum.config } });
    let output = "";
    for (const stream of [dashboard.stdout, dashboard.stderr]) stream.on("data", (text) => (output += text));
    browser = await chromium.launch({ executablePath: findProgram("chromium"), args: OFFLINE });
    await eventually(() => assert.ok((url = /^(http:\S+)\n/m.exec(output)?.[1]), output), PATIENCE_MS);
    page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
    page.on("request", (sent) => fetched.push(sent.url()));
  });
  after(async () => {
    dashboard?.kill("SIGKILL");
    await Promise.all([browser?.close(), oakum.server?.stop()]);
    await postgres?.stop();
  });

  test("it refuses an outside address, a taken port and an unknown project", async () => {
    const [outside, taken, unknown] = await Promise.all([
      oakum.run(["dashboard", "--listen", "0.0.0.0:0"]),
      oakum.run(["dashboard", "--listen", new URL(url).host]),
      oakum.run(["dashboard", "-p", "nowhere"]),
    ]);
    assert.match(`${outside.code} ${outside.stderr}`, /^2 .*not a loopback address.*ssh -L/);
    assert.match(`${taken.code} ${taken.stderr}`, /^1 .*cannot listen on .*--listen/);
    assert.match(`${unknown.code} ${unknown.stdout}${unknown.stderr}`, /^1 error: there is no Project named "nowhere"/);
  });

  test("it answers only GET, with the token, under a loopback name", async () => {
    const ask = async (target, options = {}) => {
      const [response] = await once(request(new URL(target, url), options).end(), "response");
      response.destroy();
      return response;
    };
    const wrongToken = url.replace(/.\/$/, "x/");
    for (const [status, target, options] of [
      [200, ""],
      [200, "live", { headers: { host: "localhost:8000" } }],
      [307, url.slice(0, -1)],
      [403, "/"],
      [403, "/live"],
      [403, `${wrongToken}live`],
      [404, "..%2Fguard.js"],
      [405, "live", { method: "POST" }],
      [421, "live", { headers: { host: "dashboard.example" } }],
      [421, "", { headers: { host: "127.0.0.1.example" } }],
    ]) {
      const { statusCode, headers } = await ask(target, options);
      assert.equal(statusCode, status, `${target} ${JSON.stringify(options)}`);
      assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'self';/);
    }
  });

  test("an open page shows the fleet as it comes up, marked as simulated", async () => {
    await page.goto(url);
    await shows(page.locator("main"), /No clusters and no hosts/);
    await apply(documents(fleet, cluster("1.33.4")));
    await shows(section("Clusters"), /prod\s+small\s+3\/3\s+1\.33\.4\s+Ready simulated/);
    await shows(section("Hosts in no cluster"), /State\s+solo\s.*Ready simulated\s*$/s);
  });

  test("a cluster's tree can be filtered, and its annotations stay text", async () => {
    await follow("prod");
    await shows(
      section("Machines"),
      /control-plane\s.*1\/1 ready\s+prod-control-plane-.*jobs\s.*2\/2 ready(\s+prod-jobs-[^\n]*){2}/s,
    );
    assert.match(await section("Labels").innerText(), /stage\s+live/);
    assert.equal(await section("Annotations").locator("dd").innerText(), `${MARKUP}\\u202e\\x9b`);
    await page.getByLabel("Filter").fill("JOBS zone=b");
    await shows(section("Machines"), /State\s+jobs\s[^\n]*\s+prod-jobs-\w+\s+1\.33\.4\s+b\s[^\n]*\s*$/);
    await page.getByLabel("Filter").fill("");
  });

  test("an upgrade shows its progress, and a wait what would release it", async () => {
    await apply(documents(provider({ missingVersions: "1.34.3" }), cluster("1.34.3", { deferUpgrade: true })));
    const upgrade = section("Upgrade to 1.34.3");
    await shows(upgrade, /control-plane\s+1\.33\.4 → 1\.34\.3\s+0\/1/);
    await shows(section("Waiting"), /not in this host's repositories\s+To release it: publish the packages/);
    await apply(provider());
    await shows(upgrade, /control-plane\s+1\.34\.3\s+1\/1\s+jobs\s+1\.33\.4 → 1\.34\.3\s+0\/2\s.*deferUpgrade/);
    await follow("Fleet");
    await shows(section("Clusters"), /1\/3 upgraded to 1\.34\.3/);
    await shows(section("Waiting"), /To release it: remove deferUpgrade from jobs/);
  });

  test("drift that is observed, held back or repaired is listed, and its messages stay text", async () => {
    const packages = Object.fromEntries([..."abcdefghijkl"].map((letter) => [`tool-${letter}`, {}]));
    await apply(profile({ mode: "observe", packages }));
    await shows(section("Drift"), /solo\s+only observed\s+install package tool-a.*1–10 of 12/s);
    await shows(section("Waiting"), /To release it: remove mode: observe/);
    await follow("Next");
    await shows(section("Drift"), /tool-l.*11–12 of 12/s);

    await follow("solo");
    await oakum.ok(["host", "hold", "solo", "--reason", MARKUP]);
    await shows(section("Drift"), /solo\s+held\s+install package tool-a/);
    await shows(section("Waiting"), /<b>bold<\/b> &amp; .*To release it: oakum host unhold solo/s);

    // Nothing outside a simulated host can change it, so its repairs are recorded here as the hub records them.
    const store = await Store.open(database);
    const subject = { kind: "Host", ...(await store.get(kinds.host, "default", "solo")).metadata };
    const changed = Array.from({ length: 120 }, () => ({ subject, reason: "Changed", message: "no repair" }));
    const repair = (message) => ({ subject, reason: "DriftRepaired", message });
    await store
      .commit({ writes: [], events: [repair("first"), ...changed, repair(MARKUP)] })
      .finally(() => store.close());
    await shows(section("Drift repaired"), /Repair\s+solo\s+\w+ ago\s+<img[^\n]*\s+solo\s+\w+ ago\s+first\s*$/);
    assert.equal(await page.locator("main img, main script, main b:text('bold')").count(), 0);
  });

  test("the page has loaded nothing from elsewhere, and broken no rule of its own policy", () => {
    assert.deepEqual([complaints, fetched.filter((each) => !each.startsWith(url))], [[], []]);
  });

  test("it says when oakum has gone, recovers on another port, and says when it has itself stopped", async () => {
    await follow("Fleet");
    await oakum.server.stop();
    await shows(page.getByRole("alert"), /Lost the connection to oakum/);
    await shows(section("Clusters"), /prod/);
    await up();
    await apply(resource("Machine", "later", { provider: "lab" }));
    await shows(section("Hosts in no cluster"), /later/);
    await shows(page.getByRole("status"), /^Live$/);
    assert.equal(await page.getByRole("alert").count(), 0);
    dashboard.kill("SIGINT");
    assert.deepEqual(await once(dashboard, "exit"), [0, null]);
    await shows(page.getByRole("alert"), /The dashboard has stopped/);
  });
});

testAlone("a page of 5,000 machines is small, starts with the failing one, and reaches the last", async () => {
  const labels = { "oakum/cluster": "big", "oakum/group": "web" };
  const entry = (kind, name, status) => ({ kind, resource: kind.complete({ metadata: { name, labels }, status }) });
  const machines = Array.from({ length: 5_000 }, (_, index) => {
    const [status, reason] = index === 4_321 ? [2, "Failing"] : [1, "Converged"];
    return entry(kinds.machine, `m-${10_000 + index}`, { conditions: [{ type: "Ready", status, reason }] });
  });
  const all = [entry(kinds.cluster, "big"), entry(kinds.machineDeployment, "big-web"), ...machines];
  const source = { fleet: indexFleet(all), repairs: [], causesOf: async () => [] };
  const namesOn = async (route) => {
    const sent = JSON.stringify(await renderPage(source, new URLSearchParams(route)));
    assert.ok(sent.length < 50_000, `${sent.length} bytes`);
    return sent.match(/(?<=#machine=)m-\d+/g);
  };
  assert.deepEqual((await namesOn("cluster=big")).slice(0, 2), ["m-14321", "m-10000"]);
  assert.equal((await namesOn("cluster=big&page.group.web=9999")).at(-1), "m-14999");
  assert.deepEqual(await namesOn("filter=m-12345"), ["m-12345"]);
});
