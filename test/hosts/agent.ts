// Helpers for tests that enrol, prompt or remove the agent of a real host.
import assert from "node:assert/strict";
import { eventually } from "../support/eventually.js";
import { localRuns } from "../support/host-units.js";
import { forgetAgent } from "../support/lab.js";

const PASS_TIMEOUT_MS = 60_000;

/** Returns another address on a host's network, which is a /24. */
export const addressBeside = (host, lastByte) => host.address.replace(/\d+$/, String(lastByte));

/** Returns the address that this machine has on a host's network. */
export const gatewayOf = (host) => addressBeside(host, 1);

/** Resolves to the enrolment command that `oakum token create` prints, for hosts on the same network as `host`. */
export async function enrolmentCommand(lab, host, ...flags) {
  const gateway = gatewayOf(host);
  const addresses = ["--hub", `${gateway}:17443`, "--public-hub", `${gateway}:17444`];
  return (await lab.stdout(["token", "create", ...addresses, ...flags])).trim();
}

/**
 * Boots one host, installs these packages on it, and stops its agent. Resolves to the host, and to `local`, which runs
 * `oakum host plan` and `oakum host apply` inside it.
 */
export async function startHostWithoutAgent(lab, ...packages) {
  const [host] = await lab.start(1);
  if (packages.length > 0) await host.install(...packages);
  await forgetAgent(host);
  return { host, local: localRuns(host) };
}

async function countRequestedPasses(host) {
  const journal = await host.run(["journalctl", "--unit=oakum-agent", "--output=cat"]);
  return journal.split("\n").filter((line) => line.includes("checked the whole host")).length;
}

/**
 * Asks a running agent to check its whole host, and waits until it has finished. A test calls this before it asserts
 * that the agent has left something alone. Note that the request also retries a change that has failed its trial.
 */
export async function runAgentPass(host) {
  const passesBefore = await countRequestedPasses(host);
  await host.run(["systemctl", "reload", "oakum-agent"]);
  await eventually(async () => {
    assert.ok((await countRequestedPasses(host)) > passesBefore, `the agent of ${host.name} has not finished its pass`);
  }, PASS_TIMEOUT_MS);
}
