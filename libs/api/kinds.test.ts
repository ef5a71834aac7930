import assert from "node:assert/strict";
import { test } from "node:test";
import { kindKey, kinds } from "./kinds.js";
import { describeMessage } from "./schema.js";

test("each row has the name and the message of its field in Resource", () => {
  const { field } = describeMessage("oakum.system.v1.Resource");
  for (const [key, kind] of Object.entries(kinds)) {
    assert.equal(kindKey(kind), key);
    assert.equal(kind.typeName, field[key].message.typeName);
  }
});

const uses: [name: string, kind: object, resource: object, used: string[]][] = [
  ["a Hook uses the Secret of its token", kinds.hook, { spec: { token: { name: "t", key: "k" } } }, ["Secret/t"]],
  ["a Subnet with no provider uses nothing", kinds.subnet, {}, []],
  [
    "a container uses its host in place of a provider",
    kinds.machine,
    { spec: { container: { host: "h" }, profiles: ["web"] } },
    ["Machine/h", "HostProfile/web"],
  ],
  [
    "a GitSource with a secrets file uses the key that oakum makes",
    kinds.gitSource,
    { metadata: { name: "fleet" }, spec: { secrets: "secrets.yaml" } },
    ["Secret/git-fleet-age"],
  ],
  [
    "a deleted Volume no longer keeps its Provider",
    kinds.volume,
    { metadata: { deletingSince: new Date(0) }, spec: { provider: "lab" } },
    [],
  ],
];
for (const [name, kind, resource, used] of uses) {
  test(name, () => {
    const found = kind.uses(kind.complete(resource)).map((target) => `${target.kind}/${target.name}`);
    assert.deepEqual(found, used);
  });
}
