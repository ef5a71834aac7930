// The limits on machines, cost and depth, as admission applies them to new input and to what is stored already.
import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { fitsCost } from "../../libs/model/cluster/cost.js";
import { evaluate, toCel } from "../../libs/model/cluster/expressions.js";
import { create } from "../../libs/store/writes.js";
import { preview } from "../../services/topology/plan/preview.js";
import {
  ANY_OBJECT,
  fleetOf,
  many,
  NUMBERS,
  OVERSIZED_MANIFESTS,
  patchIf,
  withVariable,
} from "../support/oversized-manifests.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const validate = (text: string) => readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: false });

for (const [name, { manifest, refusal }] of Object.entries(OVERSIZED_MANIFESTS)) {
  test(`validation refuses ${name}`, () => assert.rejects(validate(manifest()), refusal));
}

test("aliases cannot nest deeper than text can", async () => {
  const level = (index: number): string =>
    `      a${index + 1}: &a${index + 1} ${"[".repeat(40)}*a${index}${"]".repeat(40)}`;
  const text = `apiVersion: oakum/v1\nkind: Cluster\nspec:\n  variables:\n    v:\n      a0: &a0 x\n${many(50, level).join("\n")}`;
  await assert.rejects(validate(text), /nesting is limited to a depth of 64/);
});

test("what is large but ordinary is accepted", async () => {
  await validate(fleetOf(10, 10, 100));
  const patches = many(30, (index) =>
    patchIf(`v.exists(a, a == ${index}) && v.map(a, string(a)).join(",") != ""`, `p${index}`),
  );
  await validate(
    withVariable(
      NUMBERS,
      many(50, (index) => index),
      patches,
      10,
    ),
  );
  const field = { type: "string", default: "a", pattern: "^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$" };
  const properties = Object.fromEntries(many(500, (index) => [`f${index}`, field]));
  await validate(withVariable({ ...ANY_OBJECT, properties }, {}, [], 10));
});

test("counting an expression's cost does not change its result", () => {
  const scope = { v: toCel([3, 1, 2]), m: toCel({ a: { b: "x,y" } }) };
  const expressions = [
    "v.map(a, a * 2) + [7]",
    "v.filter(a, a > 1).size() == 2 && v.exists_one(a, a == 1)",
    'm.map(k, m[k].b.split(",").join("-").replace("x", "z").upperAscii())',
    'has(m.a.b) && "a" in m && !(4 in v) && m.a.b.matches("^x{1,2}")',
    '"%d of %s".format([v[0], m.a.b]) + string(duration("90s").getSeconds())',
    "v.exists(a, 1 / (a - 3) < 0)",
    "v.all(a, a / 0 == 1)",
    "missing.all(a, a)",
    '1 + "a"',
  ];
  function outcomeOf(expression: string): unknown {
    try {
      return evaluate(expression, scope);
    } catch (error) {
      return String(error);
    }
  }
  for (const expression of expressions) {
    const plain = outcomeOf(expression);
    assert.ok(fitsCost(10_000, () => assert.deepEqual(outcomeOf(expression), plain, expression)));
  }
});

const PLAIN = { provisioner: "plain", workers: { deployments: { name: "w", machine: MACHINE } } };
const sized = (replicas: number, more = {}) => ({
  workers: { deployments: { name: "g", class: "w", replicas } },
  ...more,
});

test("a cluster that was stored with more machines than the limit may stay or shrink, but not grow", async () => {
  const sim = new TestCluster();
  await sim.apply(PLAIN, sized(1));
  sim.cluster.spec.workers.deployments[0].replicas = 3_000;
  await sim.apply(PLAIN, sized(3_000, { paused: true }));
  await sim.apply(PLAIN, sized(2_000));
  assert.match(await sim.tryApply(PLAIN, sized(2_001)), /limited to 1,000 machines, and this asks for 2,001/);
});

test("a cluster that was stored at more than the limit's cost runs and scales, and its variables cannot grow", async () => {
  const classSpec = {
    ...PLAIN,
    variables: [{ name: "v", schema: NUMBERS }],
    patches: [patchIf("v.all(a, v.exists_one(b, a == b))")],
  };
  const withNumbers = (replicas: number, count: number) =>
    sized(replicas, { variables: { v: many(count, (index) => index) } });
  const sim = new TestCluster();
  assert.match(await sim.tryApply(classSpec, withNumbers(1, 350)), /the patch p: .* limited to a cost/);
  await sim.apply(classSpec, withNumbers(1, 3));
  sim.cluster.spec.variables.v = many(350, (index) => index);

  await sim.apply(classSpec, withNumbers(2, 350));
  sim.settle();
  assert.deepEqual(
    sim.all(kinds.machine).map(({ spec }) => spec.constraints.cores),
    [2, 2],
  );
  assert.match(await sim.tryApply(classSpec, withNumbers(2, 351)), /limited to a cost/);
});

test("a plan whose time runs out fails, and says that it is incomplete", async (context) => {
  const sim = new TestCluster();
  await sim.apply(PLAIN, sized(3));
  const entries = [kinds.clusterClass, kinds.clusterClassRevision].flatMap((kind) =>
    sim.all(kind).map((resource) => ({ kind, resource })),
  );
  const store = { snapshot: async () => ({ entries }) };
  const proposal = { declared: [create(kinds.cluster, sim.cluster)], implied: [], warnings: [], losses: [] };
  let nowMs = 0;
  context.mock.method(performance, "now", () => (nowMs += 100_000));
  await assert.rejects(preview(proposal, store, {}, new AbortController().signal), {
    reason: "PLAN_TOO_LONG",
    message: /the plan is incomplete: .* into Cluster c/,
  });
});
