import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { OakumError } from "../sdk/error.js";
import { follow } from "./follow.js";

const host = (name) => toResource({ kind: kinds.host, resource: kinds.host.complete({ metadata: { name } }) });
const snapshot = (...names) => ({ snapshot: true, changed: names.map(host), removed: [] });
const namesOf = (entries) => [...entries].map(({ resource }) => resource.metadata.name);
const outage = new OakumError("UNAVAILABLE", "", "the server is down");

/** Follows a fake watch, which yields each item of the script and reports each error in it as a retry. */
async function followAll(script) {
  const system = {
    async *watchResources(_request, { onRetry }) {
      for (const item of script) {
        if (item instanceof Error) onRetry(item);
        else yield item;
      }
    },
  };

  const views = [];
  for await (const view of follow(system, { kinds: [kinds.host], project: "default" }, new AbortController().signal)) {
    views.push({ all: namesOf(view.all.values()), removed: namesOf(view.removed) });
  }
  return views;
}

test("applies each change to the resources that it already has", async () => {
  const views = await followAll([snapshot("a", "b"), { snapshot: false, changed: [host("c")], removed: [host("a")] }]);
  assert.deepEqual(views.at(-1), { all: ["b", "c"], removed: ["a"] });
});

test("reports as removed what a new snapshot lacks", async () => {
  const views = await followAll([snapshot("a", "b"), snapshot("b")]);
  assert.deepEqual(views.at(-1), { all: ["b"], removed: ["a"] });
});

test("fails if the server cannot be reached at the start", async () => {
  await assert.rejects(followAll([outage]), outage);
});

test("warns once for each later outage", async (t) => {
  const write = t.mock.method(process.stderr, "write", () => true);
  await followAll([snapshot("a"), outage, outage, snapshot("a"), outage]);
  assert.equal(write.mock.callCount(), 2);
});
