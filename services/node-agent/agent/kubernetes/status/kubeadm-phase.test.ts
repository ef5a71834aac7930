import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually } from "../../../../../test/support/eventually.js";
import { scratch } from "../../../../../test/support/scratch.js";
import { kubeadmLogPath } from "../kubeadm/kubeadm.js";
import { lastPhaseIn } from "./kubeadm-phase.js";
import { NodeObserver } from "./node-status.js";

for (const [name, output, phase] of [
  ["no output has no phase", "", ""],
  ["the last phase counts", "[init] Using v1\n[certs] Generating\n", "certs"],
  ["a phase may have parts", "[upgrade/staticpods] Moving\n", "upgrade/staticpods"],
  ["warnings are no phases", "[preflight] Running\n\t[WARNING Swap]: on\n[WARNING] odd\nW01 [x] y\n", "preflight"],
  ["half a line is no phase", "[certs] Generating\n[kubec", "certs"],
])
  test(name, () => assert.equal(lastPhaseIn(output), phase));

test("a host that has not joined reports kubeadm's phase for as long as kubeadm runs", async (t) => {
  const folder = scratch();
  const places = { folder, stateDir: folder };
  const unitState = join(folder, "unit-state");
  writeFileSync(join(folder, "systemctl"), `#!/bin/sh\ncat '${unitState}'\n`, { mode: 0o755 });
  const { PATH } = process.env;
  process.env.PATH = `${folder}:${PATH}`;
  const stop = new AbortController();
  t.after(() => {
    process.env.PATH = PATH;
    stop.abort();
  });
  const observer = new NodeObserver(places);
  let status;
  void observer.follow(async () => (status = await observer.status()), stop.signal);
  const reports = (phase) => eventually(() => assert.equal(status?.kubeadmPhase, phase), 30_000);

  await observer.whileChanging(async () => {
    writeFileSync(unitState, "activating\n");
    writeFileSync(kubeadmLogPath(places), "[preflight] Pulling images\n");
    await reports("preflight");
    assert.equal(status.joined, false);
    writeFileSync(unitState, "inactive\n");
    await reports(undefined);
    writeFileSync(unitState, "activating\n");
    appendFileSync(kubeadmLogPath(places), "[wait-control-plane] Waiting\n");
    await reports("wait-control-plane");
  });
  await reports(undefined);
});
