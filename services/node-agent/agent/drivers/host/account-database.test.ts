import assert from "node:assert/strict";
import { test } from "node:test";
import { parseGroups, parsePasswd } from "./account-database.js";

test("a line of passwd gives the ids, the home and the shell", () => {
  assert.deepEqual(parsePasswd("ada:x:1000:100:Ada,,,:/home/ada:/bin/sh\n\n"), [
    { name: "ada", uid: 1000, gid: 100, home: "/home/ada", shell: "/bin/sh" },
  ]);
});

test("a group may have no members or several", () => {
  const members = parseGroups("adm:x:4:\nsudo:x:27:ada,bob\n").map((group) => group.members);
  assert.deepEqual(members, [[], ["ada", "bob"]]);
});
