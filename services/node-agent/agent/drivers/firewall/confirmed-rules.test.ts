import assert from "node:assert/strict";
import { test } from "node:test";
import { simulatedSystem } from "../../system/simulated-system.js";
import { WaitError } from "../driver.js";
import { ConfirmedRules, REJECTED } from "./confirmed-rules.js";

const OLD = { allow: {}, policy: "old", script: "old" };
const NEW = { allow: {}, policy: "new", script: "new" };

/** `underNew` is how the hub seems while the new rules are loaded. Under the old ones it answers. */
async function tryOut(underNew) {
  const system = await simulatedSystem("a");
  const rules = new ConfirmedRules(system);
  await rules.load(OLD);
  const probe = (what) => async () => (await system.filter.listing()) === OLD.script || underNew[what];
  const error = await rules.tryOut(NEW, { accepts: probe("accepts"), answers: probe("answers") }).catch((why) => why);
  return { error, loaded: await system.filter.listing(), rejected: system.notes.values.firewall.rejected };
}

test("rules under which the hub answers are kept", async () => {
  assert.deepEqual(await tryOut({ accepts: true, answers: true }), {
    error: undefined,
    loaded: "new",
    rejected: undefined,
  });
});

test("rules that block the hub are undone for good", async () => {
  const { error, loaded, rejected } = await tryOut({ accepts: false, answers: false });
  assert.deepEqual([error.message, loaded, rejected], [REJECTED, "old", "new"]);
});

test("a hub that is too busy to answer during the trial is not held against the rules", async () => {
  const { error, loaded, rejected } = await tryOut({ accepts: true, answers: false });
  assert.ok(error instanceof WaitError);
  assert.deepEqual([loaded, rejected], ["old", undefined]);
});
