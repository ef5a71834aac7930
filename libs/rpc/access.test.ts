import assert from "node:assert/strict";
import { test } from "node:test";
import { Role } from "../api/index.js";
import { ANY_PROJECT, Rights } from "./access.js";

const ada = { type: "user", name: "ada", uid: "1" };
const operator = new Rights(ada, { roles: { web: Role.OPERATOR }, installationAdmin: false });
const admin = new Rights(ada, { roles: {}, installationAdmin: true });
const service = new Rights({ type: "service", name: "topology" });
const agent = new Rights({ type: "agent", project: "web", name: "host-1", uid: "2" });
const anonymous = new Rights(undefined);

const allowed = [
  ["a role includes the lower ones", operator, "read", "web"],
  ["an admin of the installation has every role everywhere", admin, "admin", "db"],
  ["a handler that filters by itself admits any user", operator, "read", ANY_PROJECT],
  ["a service reads every project", service, "read", "db"],
  ["a public method needs no certificate", anonymous, "anyone", undefined],
];
for (const [name, rights, access, scope] of allowed) {
  test(name, () => rights.authorise(access, "Method", scope));
}

const refused = [
  ["a role does not include the higher ones", operator, "admin", "web", /needs the role admin in the project "web"/],
  ["a role holds only in its project", operator, "read", "db", /needs the role viewer/],
  ["a request with no scope needs an admin of the installation", operator, "read", undefined, /of the installation/],
  ["no user may make a service's call", admin, "service", "web", /is for oakum's own services, not for ada/],
  ["a service may not write as a user", service, "write", "web", /is for users, not for service:topology/],
  ["an agent may not read a project", agent, "read", "web", /is for users and oakum's own services/],
  ["any other method needs a certificate", anonymous, "known", "web", /needs a client certificate/],
];
for (const [name, rights, access, scope, message] of refused) {
  test(name, () => assert.throws(() => rights.authorise(access, "Method", scope), message));
}
