import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { indexFleet } from "../fleet.js";
import { renderPage } from "./page.js";

const READY = [{ type: "Ready", status: ConditionStatus.TRUE, reason: "Converged" }];
const notReady = (reason) => [{ type: "Ready", status: ConditionStatus.FALSE, reason, message: "0 of 1 ready" }];
const IN_WEB = { "oakum/cluster": "big", "oakum/group": "web" };

function entry(kind, name, status, labels = IN_WEB, spec = {}) {
  return { kind, resource: kind.complete({ metadata: { name, labels }, spec, status }) };
}

/** Renders the page at a route, and resolves to the JSON that the browser would be sent. */
async function render(entries, route) {
  const source = { fleet: indexFleet(entries), repairs: [], causesOf: async () => [], eventsOf: async () => [] };
  return JSON.stringify(await renderPage(source, new URLSearchParams(route)));
}

/** Returns the names of the machines that a page links to, in order. */
const machinesIn = (page) => [...new Set(page.match(/(?<=#machine=)[\w-]+/g))];

test("a page of 5,000 machines is small, starts with the failing one, and can be paged to the last", async () => {
  const machines = Array.from({ length: 5_000 }, (_, index) =>
    entry(kinds.machine, `m-${10_000 + index}`, { conditions: index === 4_321 ? notReady("Failing") : READY }),
  );
  const entries = [entry(kinds.cluster, "big"), entry(kinds.machineDeployment, "big-web"), ...machines];
  const namesOn = async (route) => {
    const page = await render(entries, route);
    assert.ok(page.length < 50_000, `${page.length} bytes`);
    return machinesIn(page);
  };
  assert.deepEqual((await namesOn("cluster=big")).slice(0, 2), ["m-14321", "m-10000"]);
  assert.equal((await namesOn("cluster=big&page.group.web=9999")).at(-1), "m-14999");
  assert.deepEqual(await namesOn("filter=m-12345"), ["m-12345"]);
  assert.deepEqual(await namesOn(""), ["m-14321"]);
});

const MIXED_FLEET = [
  entry(kinds.cluster, "big", {}, { stage: "live" }),
  entry(kinds.machine, "dead", { conditions: notReady("NodeNotReady"), zone: "b" }),
  entry(kinds.machine, "joins", { conditions: notReady("Joining"), zone: "b2" }),
  entry(kinds.machine, "fine", { conditions: READY, zone: "a" }, { ...IN_WEB, stage: "Canary" }),
  entry(kinds.host, "asked", { conditions: READY }, {}, { hold: { reason: "firmware" } }),
  entry(kinds.host, "lapsed", { conditions: READY }, {}, { hold: { reason: "over", until: new Date(0) } }),
];

for (const [behaviour, filter, names] of [
  ["a state matches by condition, and not as text", "ready", ["fine", "asked", "lapsed"]],
  ["not-ready matches every machine that is not ready", "not-ready", ["dead", "joins"]],
  ["work in progress is not failing", "FAILING", ["dead"]],
  ["a reason is found by a part of it", "nodenot", ["dead"]],
  ["a value must match whole", "zone=b", ["dead"]],
  ["a key with no value matches any value", "zone=", ["dead", "joins", "fine"]],
  ["!= excludes a value", "group=web zone!=b", ["joins", "fine"]],
  ["a machine has its cluster's labels, unless it has its own", "stage=live", ["dead", "joins"]],
  ["a label matches in any case, with its prefix too", "stage=canary oakum/group=web", ["fine"]],
  ["a hold counts before the agent obeys it, and not after it expires", "held", ["asked"]],
  ["a regular expression is taken literally", ".*", []],
]) {
  test(`the filter: ${behaviour}`, async () =>
    assert.deepEqual(machinesIn(await render(MIXED_FLEET, { filter })), names));
}

test("an upgrade's progress bar counts no surge machine, and is not full while an old one is left", async () => {
  const entries = [
    entry(kinds.cluster, "big", {}, {}, { version: "1.34.3" }),
    entry(kinds.machineDeployment, "big-web", {}, IN_WEB, { replicas: 2 }),
    ...["1.33.4", "1.34.3", "1.34.3"].map((version, index) => entry(kinds.machine, `m-${index}`, { version })),
  ];
  assert.match(await render(entries, ""), /"1\.33\.4 → 1\.34\.3".*"1\/2 upgraded"/);
});
