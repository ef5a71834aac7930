import assert from "node:assert/strict";
import { test } from "node:test";
import { identityUri, parseIdentity } from "./identity.js";

const identities = [
  { type: "user", name: "ada", uid: "u-1" },
  { type: "service", name: "topology" },
  { type: "agent", project: "default", name: "web-1", uid: "u-2" },
];
for (const identity of identities) {
  test(`the identity of a ${identity.type} is found among a certificate's other names`, () => {
    assert.deepEqual(parseIdentity(`DNS:a, URI:${identityUri(identity)}, DNS:b`), identity);
  });
}

const refused = [
  ["a user needs a uid", "URI:oakum://user/ada"],
  ["an agent needs a project", "URI:oakum://agent/web-1/u-2"],
  ["a service has only a name", "URI:oakum://service/topology/u-1"],
  ["a URI inside another name is no identity", "DNS:URI:oakum://service/topology"],
];
for (const [name, alternativeNames] of refused) {
  test(name, () => assert.equal(parseIdentity(alternativeNames), undefined));
}
