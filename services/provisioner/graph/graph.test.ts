import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Executor, idFor } from "./graph.js";

const node = (id, dependencies = [], more = {}) => ({ id, kind: id[0], description: {}, dependencies, ...more });

/**
 * An id's first letter is its kind. `failing` lists the ids that cannot be changed, and the kinds that cannot be
 * listed.
 */
function fakeExecutor({ existing = [], failing = [], delays = {} } = {}) {
  const log = [];
  const act = async (what, id) => {
    log.push(`${what} ${id}`);
    await sleep(delays[id] ?? 1);
    if (failing.includes(id)) throw new Error(`${id} failed`);
  };
  const service = {
    async ensure({ id }, dependencyResults) {
      await act("ensure", id);
      return id === "a-empty" ? "" : `${id}(${dependencyResults})`;
    },
    async list(kind) {
      if (failing.includes(kind)) throw new Error("no list");
      return existing.filter((id) => id[0] === kind);
    },
    delete: (_, id) => act("delete", id),
  };
  return { log, executor: new Executor(service, [["c"], ["b"], ["a"]]) };
}

test("an id follows from content and dependencies, in any order, and keeps its whole hash", () => {
  const id = (identity, dependencies = [], owner = "prod", prefix = "oakum") =>
    idFor(
      prefix,
      owner,
      "volume",
      identity,
      dependencies.map((each) => node(each)),
    );
  assert.equal(id({ a: 1, b: 2 }, ["x", "y"]), id({ b: 2, a: 1 }, ["y", "x"]));
  assert.equal(
    new Set([id({ a: 1 }), id({ a: 2 }), id({ a: 1 }, ["x"]), id({ a: 1 }, ["y"]), id({ a: 1 }, [], "prod2")]).size,
    5,
  );
  assert.match(id(1, [], "prod", "p".repeat(100)), /^p{23}-volume-[0-9a-f]{32}$/);
  assert.throws(() => id(1n), TypeError);
});

test("a shared node is ensured once, branches run at once, results keep their order, and every callback runs", async () => {
  const { log, executor } = fakeExecutor({ delays: { "a-slow": 30 } });
  const results = [];
  const duplicate = () => node("a-slow", [], { onEnsured: (result) => results.push(result) });
  await executor.ensure([
    node("c1", [duplicate(), node("a-empty"), node("b1")], { onEnsured: (result) => results.push(result) }),
    node("c2", [duplicate()]),
  ]);
  assert.deepEqual(
    [log.slice(0, 3), log.slice(3).sort()],
    [
      ["ensure a-slow", "ensure a-empty", "ensure b1"],
      ["ensure c1", "ensure c2"],
    ],
  );
  assert.deepEqual(results, ["a-slow()", "a-slow()", "c1(a-slow(),,b1())"]);
});

test("a failure stops every dependant and the clean-up, but no other branch, and all errors are reported", async () => {
  const { log, executor } = fakeExecutor({ failing: ["a1"], existing: ["a-old"], delays: { b3: 20 } });
  const refusing = node("b4", [], { onEnsured: () => Promise.reject(new Error("its callback failed")) });
  const roots = [node("b1", [node("a1")]), node("b2", [node("a1")]), node("c1", [node("b3")]), node("c2", [refusing])];
  await assert.rejects(executor.run(roots), { message: "a1 failed; its callback failed" });
  assert.deepEqual(log.sort(), ["ensure a1", "ensure b3", "ensure b4", "ensure c1"]);
});

test("the clean-up goes tier by tier, spares what is wanted, and ends with the tier that fails", async () => {
  const existing = ["a1", "a2", "b1", "b2", "b3", "c1"];
  const whole = fakeExecutor({ existing });
  await whole.executor.run([node("a2")], (id) => id === "b3");
  assert.deepEqual(whole.log, ["ensure a2", "delete c1", "delete b1", "delete b2", "delete a1"]);
  const broken = fakeExecutor({ existing, failing: ["b1", "b3"] });
  await assert.rejects(broken.executor.run([]), { message: "b1 failed; b3 failed" });
  assert.deepEqual(broken.log, ["delete c1", "delete b1", "delete b2", "delete b3"]);
  const blind = fakeExecutor({ existing, failing: ["b"] });
  await assert.rejects(blind.executor.run([]), /no list/);
  assert.deepEqual(blind.log, ["delete c1"]);
});

test("a kind that no tier would delete is never made", async () => {
  const { log, executor } = fakeExecutor();
  await assert.rejects(executor.ensure([node("a1"), node("z1")]), /z1 is in no tier/);
  assert.deepEqual(log, []);
});
