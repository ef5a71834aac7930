// The stack's tests with no engine, and those that only plain processes allow.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { edited } from "../support/edit-text.js";
import { example } from "../support/example-manifest.js";
import { pageOf, realHosts } from "../support/hosts.js";
import { unless } from "../support/skip.js";
import { ProcessStack } from "./process-stack.js";
import { testStack } from "./suite.js";

const stack = await ProcessStack.create();
const { oakum } = stack;
before(() => stack.up());
after(() => stack.remove());

// This case runs only on plain processes, because the provisioner's container cannot boot a `local` host.
test("the three services, as separate processes, bring up a real host", unless(stack.hostObstacle), async () => {
  try {
    await oakum.converge(edited(example, "replicas: 3", "replicas: 1"), "9m");
    assert.equal(await pageOf((await realHosts(oakum))[0]), "Managed by oakum\n");
  } finally {
    await oakum.deleteCluster("shop");
  }
  for (const target of ["clusterclass web", "provider lab"]) await oakum.ok(["delete", ...target.split(" "), "--yes"]);
});

testStack(stack);
