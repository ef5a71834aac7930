import assert from "node:assert/strict";
import { test } from "node:test";
import { parseInstalled } from "./dpkg.js";

test("dpkg's states show which packages are installed, held and broken", () => {
  const installed = parseInstalled("a\tii \t1\nb\thi \t2\nc\trc \t3\nd\tiU \t4\ne\tun \t\nf\tiHR\t5\n");
  const namesWith = (flag) => [...installed.keys()].filter((name) => installed.get(name)[flag]);
  assert.deepEqual([...installed.keys()], ["a", "b", "d", "f"]);
  assert.deepEqual(namesWith("held"), ["b"]);
  assert.deepEqual(namesWith("broken"), ["d", "f"]);
});
