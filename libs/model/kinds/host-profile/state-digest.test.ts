import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, ProfileMode } from "../../../api/index.js";
import { digestOf } from "../../../base/digest.js";
import { digestOfState } from "./state-digest.js";

const state = HostProfileSpec.fromPartial({ packages: { nginx: {} }, mode: ProfileMode.ENFORCE });

test("a state that uses no newer field has the digest that release 0.1 gave it", () => {
  const firstRelease = {
    packages: { nginx: { state: 0, version: "", restart: [], overrideHold: false } },
    files: {},
    services: {},
    repositories: {},
    sysctls: {},
    modules: [],
    swap: 0,
    hostname: "",
    users: {},
    mode: ProfileMode.ENFORCE,
  };
  assert.equal(digestOfState(state, {}), digestOf([firstRelease, {}]));
});

test("a newer field counts once it is set", () => {
  const withProbe = HostProfileSpec.fromPartial({ ...state, probes: { web: { run: ["true"] } } });
  assert.notEqual(digestOfState(withProbe, {}), digestOfState(state, {}));
});
