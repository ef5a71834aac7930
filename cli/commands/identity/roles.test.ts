import assert from "node:assert/strict";
import { test } from "node:test";
import { Role } from "../../../libs/api/index.js";
import { parseRoles } from "./roles.js";

const accepted = [
  ["grants a bare role in the default project", ["viewer"], { home: Role.VIEWER }],
  ["grants a role in a named project", ["shop=admin", "operator"], { shop: Role.ADMIN, home: Role.OPERATOR }],
  ["ignores the case of a role", ["Viewer"], { home: Role.VIEWER }],
];
for (const [name, values, want] of accepted) test(name, () => assert.deepEqual(parseRoles(values, "home"), want));

const refused = [
  ["refuses an unknown role", ["shop=owner"], /"owner" is not a role/],
  ["refuses two roles in one project", ["viewer", "home=admin"], /give each project one --role/],
];
for (const [name, values, message] of refused)
  test(name, () => assert.throws(() => parseRoles(values, "home"), message));
