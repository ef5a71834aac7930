import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, Presence } from "../../api/index.js";
import { orderOf } from "./order.js";

const orderIn = (spec) => orderOf(HostProfileSpec.fromPartial(spec));
const absent = { state: Presence.ABSENT };

// Each row has a profile, one of its entries, and what that entry waits for.
const CASES = [
  [
    "a file follows its owner and its folders",
    {
      users: { u: {} },
      mounts: { "/a": {} },
      directories: { "/a/b": {}, "/ab": {} },
      files: { "/a/b/c/d": { owner: "u" } },
    },
    "file /a/b/c/d",
    ["user u", "directory /a/b", "mount /a"],
  ],
  [
    "a file follows the package of its folder",
    { packages: { "nginx-light": {}, curl: {} }, files: { "/etc/nginx/x": {} } },
    "file /etc/nginx/x",
    ["package nginx-light"],
  ],
  [
    "a file follows the package of its service",
    { packages: { haproxy: {} }, files: { "/x": { reload: ["haproxy"] } } },
    "file /x",
    ["package haproxy"],
  ],
  [
    "a guess gives way to `after`",
    { packages: { nginx: { after: ["file /etc/nginx/x"] } }, files: { "/etc/nginx/x": {} } },
    "file /etc/nginx/x",
    [],
  ],
  [
    "nothing follows what is absent",
    { packages: { nginx: absent }, files: { "/etc/nginx/x": {} } },
    "file /etc/nginx/x",
    [],
  ],
  [
    "a directory follows what is mounted on it",
    { mounts: { "/a": {} }, directories: { "/a": {} } },
    "directory /a",
    ["mount /a"],
  ],
  [
    "a user follows its groups",
    { groups: { g: {}, u: {} }, users: { u: { groups: ["g"] } } },
    "user u",
    ["group u", "group g"],
  ],
  [
    "a package follows its answers",
    { packages: { p: {} }, debconf: { "p/q": { package: "p" } } },
    "package p",
    ["debconf p/q"],
  ],
  [
    "a service follows its unit",
    { files: { "/etc/systemd/system/s.service": {} }, services: { s: {} } },
    "service s",
    ["file /etc/systemd/system/s.service"],
  ],
  [
    "a command follows packages and what it names",
    { packages: { p: {} }, downloads: { "/opt/a": {} }, commands: { c: { run: ["/opt/a/run"] } } },
    "command c",
    ["package p", "download /opt/a"],
  ],
  [
    "a directory goes after what is in it",
    { directories: { "/a": absent }, files: { "/a/f": absent } },
    "directory /a",
    ["file /a/f"],
  ],
];
for (const [name, spec, id, want] of CASES) {
  test(name, () => {
    const { dependencies, cycles } = orderIn(spec);
    assert.deepEqual(
      (dependencies.get(id) ?? []).map((dependency) => dependency.id),
      want,
    );
    assert.deepEqual(cycles, []);
  });
}

test("`after` against a certain order is a cycle", () => {
  const spec = { directories: { "/a": { after: ["file /a/f"] } }, files: { "/a/f": {} } };
  assert.deepEqual(orderIn(spec).cycles, [["directory /a", "file /a/f", "directory /a"]]);
});
