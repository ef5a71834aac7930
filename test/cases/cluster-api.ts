// A set of Cluster API files passes if it can be imported without edits, every finding points to a line of its files,
// and its clusters become Ready on simulated hosts.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { runCli } from "../support/commands.js";
import { Oakum, readyOf } from "../support/oakum.js";

/** What clusterctl takes from its arguments. The environment overrides these. */
const DEFAULTS = {
  CLUSTER_NAME: "imported",
  CLUSTER_CLASS_NAME: "imported",
  NAMESPACE: "default",
  KUBERNETES_VERSION: "v1.34.3",
  CONTROL_PLANE_MACHINE_COUNT: "3",
  WORKER_MACHINE_COUNT: "2",
};

async function checkSet(folder) {
  const { code, stdout, stderr } = await runCli(["import", "capi", "-f", folder], {
    env: { ...DEFAULTS, ...process.env },
  });
  assert.equal(code, 0, stderr);
  const findings = stderr.split("\n").filter((line) => line.startsWith("  "));
  for (const line of findings)
    assert.ok(line.startsWith(`  ${folder}/`) && /:\d+:\d+: /.test(line), `has no position: ${line}`);
  const clusters = parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .filter(({ kind }) => kind === "Cluster");
  assert.ok(clusters.length > 0, "the set has no cluster");

  // Sets reuse names and addresses, so each gets an installation of its own.
  const oakum = await new Oakum().up();
  try {
    await oakum.converge(stdout, "3m");
    for (const { metadata } of clusters) {
      const ready = readyOf(await oakum.json(["get", "cluster", metadata.name, "-p", metadata.project]));
      assert.equal(ready.status, "True", `Cluster ${metadata.name}: ${ready.message}`);
    }
  } finally {
    await oakum.server.stop();
  }
  return `${clusters.length} Ready, ${findings.length} listed`;
}

/** Each folder in `parent` is one set. Returns whether there are some, and all of them pass. */
export async function checkClusterApiSets(parent) {
  const sets = readdirSync(parent, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  let failed = 0;
  for (const { name } of sets) {
    try {
      console.log(`ok ${name}: ${await checkSet(join(parent, name))}`);
    } catch (error) {
      console.log(`FAILED ${name}: ${error.message}`);
      failed++;
    }
  }
  console.log(`${sets.length - failed} passed, ${failed} failed`);
  return failed === 0 && sets.length > 0;
}
