import assert from "node:assert/strict";
import { test } from "node:test";
import { NodeOperation } from "../../../../../libs/api/index.js";
import { fitToContainer } from "./in-container.js";

const fitted = (bootstrap) => fitToContainer(NodeOperation.fromPartial({ bootstrap })).bootstrap;

test("in a container a class's settings take precedence, but cannot resize the machine's conntrack table", () => {
  const { kubelet, kubeProxy, ignorePreflightErrors } = fitted({
    ignorePreflightErrors: ["NumCPU", "Swap"],
    kubelet: { maxPods: 50, imageGCHighThresholdPercent: 90 },
    kubeProxy: { mode: "nftables", conntrack: { maxPerCore: 65_536, tcpCloseWaitTimeout: "1m" } },
  });
  assert.deepEqual(ignorePreflightErrors, ["NumCPU", "Swap", "SystemVerification"]);
  assert.deepEqual([kubelet.maxPods, kubelet.imageGCHighThresholdPercent, kubelet.failSwapOn], [50, 90, false]);
  assert.deepEqual(kubeProxy, {
    mode: "nftables",
    conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "1m" },
  });
  assert.deepEqual(fitted({ ignorePreflightErrors: ["all"] }).ignorePreflightErrors, ["all"]);
});
