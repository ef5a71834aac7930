import assert from "node:assert/strict";
import { test } from "node:test";
import { Batcher } from "./batcher.js";

const cases = [
  ["sends the first item alone, and those that came meanwhile together", [0.1, 0.2, 0.3], [[0.1], [0.2, 0.3]]],
  ["ends a batch with the item that fills it", [0.1, 0.5, 0.5, 0.2], [[0.1], [0.5, 0.5], [0.2]]],
  ["sends an item that is larger than a batch", [0.1, 3, 0.2], [[0.1], [3], [0.2]]],
];
for (const [name, weights, expected] of cases) {
  test(name, async () => {
    const batches = [];
    async function send(items) {
      batches.push(items);
      return items;
    }
    const batcher = new Batcher({ send, weigh: (weight) => weight });
    assert.deepEqual(await Promise.all(weights.map((weight) => batcher.add(weight))), weights);
    assert.deepEqual(batches, expected);
  });
}

test("a failed batch also fails the items behind it, but not later ones", async () => {
  let sends = 0;
  async function send(items) {
    sends++;
    if (sends === 1) throw new Error("away");
    return items;
  }
  const batcher = new Batcher({ send, weigh: () => 1 });
  await Promise.all(["a", "b"].map((item) => assert.rejects(batcher.add(item), /away/)));
  assert.equal(await batcher.add("c"), "c");
});
