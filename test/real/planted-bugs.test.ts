// Shows that the simulation can fail: each bug is built into a copy of the product, and must break its invariant.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { build } from "esbuild";
import { packageFile } from "../../libs/base/package-files.js";
import { MAIN, simulate } from "../simulation/system/run.js";

/** `change` has the text to find in the built `file` and its replacement, and `breaks` names the invariant. */
const BUGS = {
  "no idempotency key for a start": {
    file: "services/provisioner/machines/instance-spec.js",
    change: ["machineUid: metadata.uid", "machineUid: String(Math.random())"],
    breaks: "instances",
  },
  "a machine's record goes without its instance": {
    file: "services/provisioner/machines/releaser.js",
    change: ['status.instanceId === "" && status.instance?.value', 'status.instanceId === "" || "pending"'],
    breaks: "instances",
  },
  "a control-plane machine goes before its etcd member": {
    file: "services/topology/cluster/planner/members/leave.js",
    change: ["if (member.etcd === void 0) return DONE", "return DONE"],
    breaks: "quorum",
  },
  "permits are granted past the limit": {
    file: "libs/model/disruption/plan-permits.js",
    change: ["others.length < max", "others.length <= max"],
    breaks: "budget",
  },
  "the agent restarts a service with no permit": {
    file: "services/node-agent/agent/gate.js",
    change: ["if (hasPermit && !assignment.wavesOnly) return true", "return true"],
    breaks: "permit",
  },
  "a health check holds a failing profile against its machine": {
    file: "services/topology/cluster/planner/health/check-members.js",
    change: ["return { ...health, member, decisions }", "return { ...asReported, member, decisions }"],
    breaks: "destruction",
  },
  "a misspelt group is removed with no confirmation": {
    file: "libs/model/destruction/consent.js",
    change: ["refused.length === 0", "true"],
    breaks: "destruction",
  },
  "a change need not work for any time before it spreads": {
    file: "services/node-agent/agent/trial/soak.js",
    change: [">= times.minReadyMs", ">= 0"],
    breaks: "spread",
  },
  "a change spreads though its checks fail": {
    file: "services/node-agent/agent/trial/soak.js",
    change: ["const failing = checks.find(isFailing)", "const failing = undefined"],
    breaks: "spread",
  },
};

for (const [name, { file, change, breaks }] of Object.entries(BUGS)) {
  test(`the simulation catches this bug: ${name}`, async () => {
    const path = packageFile(`dist/${file}`);
    const outfile = packageFile("dist/test/simulation/planted.js");
    const source = readFileSync(path, "utf8");
    assert.equal(source.split(change[0]).length, 2, `${file} has changed; plant the bug anew`);

    const plant = (bundler) =>
      bundler.onLoad({ filter: /\.js$/ }, (loading) =>
        loading.path === path ? { contents: source.replace(...change) } : undefined,
      );

    await build({
      entryPoints: [MAIN],
      outfile,
      bundle: true,
      packages: "external",
      format: "esm",
      platform: "node",
      plugins: [{ name: "plant", setup: plant }],
    });

    assert.match(await simulate(["1", "100", "--failures", "3"], outfile), new RegExp(`^FAILED \\d+: ${breaks}`, "m"));
  });
}
