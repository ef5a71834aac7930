import assert from "node:assert/strict";
import { test } from "node:test";
import { localSettings } from "./settings.js";

test("OAKUM_LOCAL_NETWORK must be a private /24, and OAKUM_LOCAL_LAYER must be a folder", () => {
  assert.deepEqual(localSettings({ OAKUM_LOCAL_NETWORK: "" }), { prefix: undefined, layer: undefined });
  const given = { OAKUM_LOCAL_NETWORK: "10.9.8.0/24", OAKUM_LOCAL_LAYER: "." };
  assert.deepEqual(localSettings(given), { prefix: "10.9.8", layer: process.cwd() });
  for (const network of ["10.9.8.1/24", "10.9.0.0/16", "10.9.300.0/24", "192.0.2.0/24", "10.9.8", "x"]) {
    assert.throws(() => localSettings({ OAKUM_LOCAL_NETWORK: network }), /give a private \/24/, network);
  }
  assert.throws(() => localSettings({ OAKUM_LOCAL_LAYER: process.execPath }), /is no folder/);
});
