import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { InstanceSpec } from "../../libs/api/index.js";
import { packageFile } from "../../libs/base/package-files.js";
import { checkConformance } from "../../services/provisioner/providers/conformance.js";
import { scratch } from "./scratch.js";
import { condaTool } from "./tools.js";

/** Runs the conformance suite on a provider, and expects it to make `checkCount` checks and to pass them all. */
export async function assertConforms(open, spec, checkCount, timeoutMs = 120_000) {
  const specFor = (machineUid, zone) =>
    InstanceSpec.fromPartial({ name: "check", project: "default", machineUid, zone, ...spec });
  const results = [];
  for await (const result of checkConformance({ open, specFor, timeoutMs })) results.push(result);
  const failures = results.filter(({ error }) => error);
  assert.deepEqual(failures, []);
  assert.equal(results.length, checkCount);
}

/** Resolves to `{ path }` of a Python with gRPC, or to `{ obstacle }`. */
export const python = () => condaTool("python", "grpcio-tools");

/** Starts examples/provider.py until the end of the test. Resolves to its address. */
export async function startPythonProvider(t, interpreter, program, ...flags) {
  const args = ["-B", packageFile("examples/provider.py"), program, "--folder", scratch(), "--port", "0", ...flags];
  const child = spawn(interpreter, args, { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  const [firstOutput] = await once(child.stdout, "data");
  return /listening on (\S+)/.exec(String(firstOutput))?.[1];
}
