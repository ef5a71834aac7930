import assert from "node:assert/strict";
import { test } from "node:test";
import { Assignment } from "../../../../libs/api/index.js";
import { simulatedSystem } from "../system/simulated-system.js";
import { ApiAddressHolder } from "./api-address.js";

const apiAddress = { address: "192.0.2.250", ownAddress: "192.0.2.1", port: 6443, active: true };
const ASSIGNMENTS = {
  hosts: { nodeNetwork: { apiAddress } },
  external: { nodeNetwork: {} },
  released: {},
  returned: { returning: true },
};

const cases = [
  ["keepalived goes when the endpoint becomes external", ["hosts", "external"], false],
  ["it stays on a released node", ["hosts", "released"], true],
  ["it stays when that node is adopted again", ["hosts", "released", "external"], true],
  ["it goes when that node is given back", ["hosts", "released", "external", "returned"], false],
  ["a release counts no more once oakum holds the address again", ["hosts", "released", "hosts", "external"], false],
];
for (const [name, story, runsInTheEnd] of cases) {
  test(name, async () => {
    let runs = false;
    const keeper = {
      addresses: () => [],
      async load() {
        runs = true;
      },
      async remove() {
        runs = false;
      },
    };
    const files = { observe: async () => ({ type: "file" }) };
    const system = { ...(await simulatedSystem("host")), files };
    for (const step of story) {
      // Each step has a new holder, as it would after a restart of the agent.
      const holder = new ApiAddressHolder(system, {}, { isReadOnly: () => false });
      await holder.pass(keeper, Assignment.fromPartial(ASSIGNMENTS[step]));
    }
    assert.equal(runs, runsInTheEnd);
  });
}
