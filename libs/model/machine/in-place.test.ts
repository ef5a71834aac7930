import assert from "node:assert/strict";
import { test } from "node:test";
import { MachineSpec } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { fieldsNeedingReplacement } from "./in-place.js";

const selecting = (matchLabels: Record<string, string>): Partial<MachineSpec> => ({ hostSelector: { matchLabels } });
const spec = { provider: "metal", zones: ["a"], ...selecting({ rack: "1" }) };

const cases: [name: string, edit: Partial<MachineSpec>, zone: string, rack: string, want: string[]][] = [
  ["another provider replaces a machine", { provider: "other" }, "a", "1", ["provider"]],
  ["a new selector that its host matches keeps a machine", selecting({ role: "db" }), "a", "1", []],
  [
    "a new selector that its host does not match replaces a machine",
    selecting({ role: "web" }),
    "a",
    "1",
    ["hostSelector"],
  ],
  ["a machine whose host was relabelled stays", {}, "a", "2", []],
  ["a machine whose provider reports another zone stays", {}, "elsewhere", "1", []],
];

for (const [name, edit, zone, rack, want] of cases) {
  test(name, () => {
    const machine = kinds.machine.complete({ spec, status: { zone } });
    const host = kinds.host.complete({ metadata: { labels: { rack, role: "db" } } });
    assert.deepEqual(fieldsNeedingReplacement(machine, host, MachineSpec.fromPartial({ ...spec, ...edit })), want);
  });
}
