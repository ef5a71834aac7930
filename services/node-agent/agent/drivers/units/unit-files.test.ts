import assert from "node:assert/strict";
import { test } from "node:test";
import { commandLine, escapePath } from "./unit-files.js";

test("a path is escaped as `systemd-escape --path` does it", () => {
  assert.equal(escapePath("/srv/my data-1.d"), "srv-my\\x20data\\x2d1.d");
  assert.equal(escapePath("/.é"), "\\x2e\\xc3\\xa9");
});

test("a command line has nothing that systemd would expand or split", () => {
  assert.equal(commandLine(["echo", "$A %n", ";", '"\\\n', ""]), '"echo" "$$A %%n" ";" "\\x22\\x5c\\x0a" ""');
});
