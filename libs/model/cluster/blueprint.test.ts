import assert from "node:assert/strict";
import { test } from "node:test";
import { StrategyType } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { Blueprint, deferrals } from "./blueprint.js";
import { loadEnginesFor } from "./engines.js";

/** Lays a cluster with one deployment, `web`, over a class that has a control plane and that kind of deployment. */
async function blueprintOf({ classSpec = {}, groupClass = {}, cluster = {}, group = {} }) {
  const machine = { provider: "lab" };
  const { spec } = kinds.clusterClass.complete({
    spec: {
      controlPlane: { machine },
      workers: { deployments: [{ name: "server", machine, ...groupClass }] },
      ...classSpec,
    },
  });
  await loadEnginesFor(spec);
  const workers = { deployments: [{ name: "web", class: "server", ...group }] };
  return new Blueprint(kinds.cluster.complete({ metadata: { name: "shop" }, spec: { workers, ...cluster } }), spec);
}

test("deferring is for one group, and holding also for those after it", () => {
  const groups = [{ deferUpgrade: true }, {}, { holdUpgradeSequence: true }, {}];
  assert.deepEqual(deferrals(groups), [true, false, true, true]);
});

const check = { maxUnhealthy: "1" };
const settings: [
  name: string,
  given: object,
  usesExistingHosts: boolean,
  read: (settings) => unknown,
  want: unknown,
][] = [
  ["a group has its class's zones", { groupClass: { zones: ["a"] } }, false, ({ zones }) => zones, ["a"]],
  [
    "a group's own zones replace its class's",
    { groupClass: { zones: ["a"] }, group: { zones: ["b"] } },
    false,
    ({ zones }) => zones,
    ["b"],
  ],
  ["a deployment replaces its machines", {}, false, ({ strategy }) => strategy.type, StrategyType.ROLLING_UPDATE],
  ["existing hosts are changed in place", {}, true, ({ strategy }) => strategy.type, StrategyType.IN_PLACE],
  [
    "the health check of existing hosts only reports",
    { groupClass: { healthCheck: check } },
    true,
    ({ healthCheck }) => healthCheck.reportOnly,
    true,
  ],
  [
    "a cluster can turn its class's health check off",
    { groupClass: { healthCheck: check }, group: { healthCheck: { enable: false } } },
    false,
    ({ healthCheck }) => healthCheck,
    undefined,
  ],
];
for (const [name, given, usesExistingHosts, read, want] of settings) {
  test(name, async () => {
    const blueprint = await blueprintOf(given);
    assert.deepEqual(read(blueprint.settingsOf(blueprint.groups[1], usesExistingHosts)), want);
  });
}

const networks: [name: string, ofClass: object, ofCluster: object, pods: string[], services: string[]][] = [
  ["both ranges have defaults", {}, {}, ["10.244.0.0/16"], ["10.96.0.0/12"]],
  [
    "the networks are merged field by field",
    { pods: ["10.1.0.0/16"], services: ["10.2.0.0/16"] },
    { pods: ["10.3.0.0/16"] },
    ["10.3.0.0/16"],
    ["10.2.0.0/16"],
  ],
  ["a pod network of the user's own gets no range", {}, { podNetwork: "own" }, [], ["10.96.0.0/12"]],
  ["IPv6 services get no IPv4 range of pods", {}, { services: ["fd00::/108"] }, [], ["fd00::/108"]],
];
for (const [name, ofClass, ofCluster, pods, services] of networks) {
  test(name, async () => {
    const blueprint = await blueprintOf({
      classSpec: { infrastructure: { network: ofClass } },
      cluster: { network: ofCluster },
    });
    const { network } = blueprint.infrastructure();
    assert.deepEqual([network.pods, network.services], [pods, services]);
  });
}

const append = (source) => ({ op: "add", path: "/profiles/-", ...source });
const appendVariable = append({ valueFrom: { variable: "extra" } });
const patches: [name: string, patch: object, given: object, want: string[] | RegExp][] = [
  ["adds to the end of a list", { operations: [append({ value: "x" })] }, {}, ["base", "x"]],
  ["adds to the front of a list", { operations: [{ op: "add", path: "/profiles/0", value: "x" }] }, {}, ["x", "base"]],
  ["reads a variable's default", { operations: [appendVariable] }, {}, ["base", "default"]],
  [
    "prefers a group's value of a variable to the cluster's",
    { operations: [appendVariable] },
    { cluster: { variables: { extra: "cluster" } }, group: { variables: { extra: "group" } } },
    ["base", "group"],
  ],
  [
    "evaluates an expression",
    { operations: [append({ valueFrom: { expression: "builtin.cluster.name + '-' + extra" } })] },
    {},
    ["base", "shop-default"],
  ],
  ["is skipped unless it is enabled", { enabledIf: "extra == 'on'", operations: [appendVariable] }, {}, ["base"]],
  ["is skipped for other groups", { target: { deployments: ["db*"] }, operations: [appendVariable] }, {}, ["base"]],
  [
    "cannot replace what is not there",
    { operations: [{ op: "replace", path: "/machine/os", value: "x" }] },
    {},
    /the patch p, replace \/machine\/os: there is nothing to replace there/,
  ],
  [
    "cannot add a field that does not exist",
    { operations: [{ op: "add", path: "/machine/colour", value: "x" }] },
    {},
    /the patch p, machine.colour: unknown field/,
  ],
];
for (const [name, patch, given, want] of patches) {
  test(`a patch ${name}`, async () => {
    const classSpec = {
      variables: [{ name: "extra", schema: { type: "string", default: "default" } }],
      patches: [{ name: "p", target: { deployments: ["server"] }, ...patch }],
    };
    const blueprint = await blueprintOf({ classSpec, groupClass: { profiles: ["base"] }, ...given });
    const profiles = () => blueprint.sectionOf(blueprint.groups[1], "1.34.3", 1).profiles;
    if (want instanceof RegExp) assert.throws(profiles, want);
    else assert.deepEqual(profiles(), want);
  });
}
