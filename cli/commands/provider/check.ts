import { readFile } from "node:fs/promises";
import { InstanceSpec } from "../../../libs/api/index.js";
import { parseAddress } from "../../../libs/base/address.js";
import { messageOf, UsageError } from "../../../libs/base/errors.js";
import type { Credentials } from "../../../libs/pki/identity.js";
import { type CheckResult, checkConformance } from "../../../services/provisioner/providers/conformance.js";
import { ExternalBackend } from "../../../services/provisioner/providers/external/backend.js";
import { parseLabels } from "../../client/labels.js";
import { EXIT_STATUS } from "../../failure.js";
import { printData } from "../../output/formats.js";
import { print } from "../../output/terminal.js";
import { configPath, readConfig } from "../../sdk/config.js";
import type { CheckProviderOptions } from "./command.js";

async function readCaFile(path: string): Promise<string> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    throw new UsageError(`cannot read --ca: ${messageOf(error)}`);
  }
}

/**
 * A server with its own CA can be checked on a machine without an installation, so the credentials are then optional.
 */
async function readOwnCredentials(serverCa: string): Promise<Credentials | undefined> {
  try {
    return (await readConfig(configPath())).credentials;
  } catch (error) {
    if (serverCa) return undefined;
    throw error;
  }
}

function testInstanceSpec(machineUid: string, zone: string, image: string | undefined): InstanceSpec {
  return InstanceSpec.fromPartial({
    machineUid,
    zone,
    name: "oakum-check",
    project: "default",
    jobs: ["host"],
    images: image ? [{ source: image, architecture: "amd64" }] : [],
    boot: { userData: "#cloud-config\n{}\n", script: "true" },
  });
}

function describeResult({ name, error }: CheckResult): string {
  return error ? `FAILED  ${name}: ${error}` : `ok      ${name}`;
}

export async function checkProvider(address: string, options: CheckProviderOptions): Promise<void> {
  const { plaintext = false, output, image } = options;
  parseAddress(address);
  if (plaintext && options.ca) throw new UsageError("--ca is of no use with --plaintext; remove one");
  const settings = parseLabels(options.setting ?? []);
  const ca = options.ca ? await readCaFile(options.ca) : "";
  const credentials = plaintext ? undefined : await readOwnCredentials(ca);

  const checks = checkConformance({
    timeoutMs: options.timeout,
    open: async (owner) => new ExternalBackend({ address, ca, plaintext }, credentials, { owner, settings }),
    specFor: (machineUid, zone) => testInstanceSpec(machineUid, zone, image),
  });
  const results: CheckResult[] = [];
  for await (const result of checks) {
    results.push(result);
    if (!output) print(describeResult(result));
  }

  const failedCount = results.filter(({ error }) => error).length;
  if (output) printData({ items: results }, output);
  else print(`${results.length - failedCount} passed, ${failedCount} failed`);
  if (failedCount > 0) process.exitCode = EXIT_STATUS.failure;
}
