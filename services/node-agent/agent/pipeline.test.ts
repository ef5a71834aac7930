import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec } from "../../../libs/api/index.js";
import { Pipeline } from "./pipeline.js";

test("a reboot is announced before it starts, and a hold that comes meanwhile stops it", async () => {
  async function rebootWith({ heldMeanwhile }) {
    const events = [];
    const apply = async () => events.push("reboot");
    const step = { action: "reboot", target: "*", detail: "", final: true, apply };
    const pipeline = new Pipeline([{ area: "update", plan: async () => ({ steps: [step] }) }]);
    let isHeld = false;
    const announce = async () => {
      events.push("announce");
      isHeld = heldMeanwhile;
    };
    const control = { allows: () => !isHeld, starting() {}, done() {}, announce };
    const { pending } = await pipeline.pass({ state: HostProfileSpec.create() }, control);
    return { events, pending: pending.map(({ action }) => action) };
  }
  assert.deepEqual(await rebootWith({ heldMeanwhile: false }), { events: ["announce", "reboot"], pending: [] });
  assert.deepEqual(await rebootWith({ heldMeanwhile: true }), { events: ["announce"], pending: ["reboot"] });
});
