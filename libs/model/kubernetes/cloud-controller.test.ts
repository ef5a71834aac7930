import assert from "node:assert/strict";
import { test } from "node:test";
import { Bootstrap } from "../../api/index.js";
import { withCloudController } from "./cloud-controller.js";

const EXTERNAL = { cloudController: "external" };
const FLAG = { "cloud-provider": "external" };

test("a group with no cloud controller keeps its settings, so that no machine changes", () => {
  assert.equal(withCloudController(undefined, {}, true), undefined);
});

test("a worker's kubelet gets the flag beside its own", () => {
  const bootstrap = withCloudController(Bootstrap.fromPartial({ kubeletExtraArgs: { v: "2" } }), EXTERNAL, false);
  assert.deepEqual(bootstrap, Bootstrap.fromPartial({ kubeletExtraArgs: { ...FLAG, v: "2" } }));
});

test("on the control plane the controller manager gets it too, and the API server does not", () => {
  const want = Bootstrap.fromPartial({ kubeletExtraArgs: FLAG, controllerManager: { extraArgs: FLAG } });
  assert.deepEqual(withCloudController(undefined, EXTERNAL, true), want);
});
