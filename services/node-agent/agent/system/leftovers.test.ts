import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, Presence } from "../../../../libs/api/index.js";
import { Notes } from "../drivers/host/notes.js";
import { listLeftovers } from "./leftovers.js";

test("leftovers list what is present, with packages, files and services first", () => {
  const state = HostProfileSpec.fromPartial({
    users: { ada: {}, bob: { state: Presence.ABSENT } },
    services: { nginx: {} },
    files: { "/b": {} },
    packages: { nginx: {} },
  });
  const notes = new Notes(undefined, { ownFiles: ["sysctl /a"], heldPackages: ["nginx"], memberships: ["ada:adm"] });
  assert.deepEqual(listLeftovers(state, notes.values), [
    ["package", "nginx"],
    ["package hold", "nginx"],
    ["file", "/a"],
    ["file", "/b"],
    ["service", "nginx"],
    ["user", "ada"],
    ["group membership", "ada:adm"],
  ]);
});
