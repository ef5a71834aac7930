import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { checkReach } from "../steps/bring-up.js";
import { withSettings } from "./cluster-config.js";
import { causeIn } from "./kubeadm.js";
import { withFlags } from "./kubelet.js";

test("a class's kubelet flags are replaced, kubeadm's are kept, and values are escaped", () => {
  const file = 'KUBELET_KUBEADM_ARGS="--max-pods=5 --node-ip=192.0.2.1 --pod-infra-container-image=pause:3 --v=2"\n';
  assert.equal(
    withFlags(file, ["max-pods", "v"], { v: '$(a)"', "node-ip": "192.0.2.1" }),
    'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1 --pod-infra-container-image=pause:3 --v=\\$(a)\\""\n',
  );
});

test("settings that a class no longer has are removed, and those that it never set are kept", () => {
  const stored = { mode: "ipvs", clusterCIDR: "10.0.0.0/16", conntrack: { min: 1, maxPerCore: 2 } };
  assert.deepEqual(
    withSettings(stored, { mode: "ipvs", conntrack: { min: 1 } }, { conntrack: { tcpBeLiberal: true } }),
    {
      clusterCIDR: "10.0.0.0/16",
      conntrack: { maxPerCore: 2, tcpBeLiberal: true },
    },
  );
});

test("the cause of a failure is taken from kubeadm's output, with tokens masked", () => {
  const advice =
    "[preflight] If you know what you are doing\nTo see the stack trace of this error execute with --v=5\n";
  const checks =
    "[init] Using v1\nerror execution phase preflight: [preflight] Some fatal errors occurred:\n\t[ERROR NumCPU]: 1 is too few\n";
  assert.equal(causeIn(checks + advice), "[ERROR NumCPU]: 1 is too few");
  assert.equal(
    causeIn(`[join] begun\nerror: abcdef.0123456789abcdef is unknown\n${advice}`),
    "error: (token) is unknown",
  );
});

test("a join names the offset from the API server's clock, and continues once the clocks agree", async (t) => {
  let offsetMs;
  const server = createServer((_, response) =>
    response.setHeader("date", new Date(Date.now() + offsetMs).toUTCString()).end(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const check = (ms) => {
    offsetMs = ms;
    return checkReach(`http://127.0.0.1:${server.address().port}`, t.signal);
  };
  await assert.rejects(check(-3_600_000), /this host's clock is 1h\w* ahead of the API server's/);
  await assert.rejects(check(3_660_000), /this host's clock is 1h\w* behind/);
  await check(0);
});
