import { readFile } from "node:fs/promises";
import { InstanceSpec, ProvisionerServiceService } from "../../libs/api/index.js";
import { parseAddress } from "../../libs/base/address.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type CheckResult, checkConformance } from "../../services/provisioner/providers/conformance.js";
import { ExternalBackend } from "../../services/provisioner/providers/external/external.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { parseLabels } from "../client/labels.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, table } from "../output/terminal.js";
import { configPath, readConfig } from "../sdk/config.js";

type CheckOptions = OutputOptions &
  Readonly<{ plaintext?: boolean; ca?: string; setting?: string[]; image?: string; timeout: number }>;

export async function check(
  address: string,
  { plaintext = false, output, image, ...options }: CheckOptions,
): Promise<void> {
  parseAddress(address);
  if (plaintext && options.ca) throw new UsageError("--ca is of no use with --plaintext; remove one");
  const settings = parseLabels(options.setting ?? []);
  const ca = !options.ca
    ? ""
    : await readFile(options.ca, "utf8").catch((error: unknown) => {
        throw new UsageError(`cannot read --ca: ${messageOf(error)}`);
      });
  // With a CA of its own, a server can be checked where there is no installation.
  const reading = plaintext ? undefined : readConfig(configPath());
  const credentials = (await (ca ? reading?.catch(() => undefined) : reading))?.credentials;
  const results: CheckResult[] = [];
  const checks = checkConformance({
    timeoutMs: options.timeout,
    open: async (owner) => new ExternalBackend({ address, ca, plaintext }, credentials, { owner, settings }),
    specFor: (machineUid, zone) =>
      InstanceSpec.fromPartial({
        machineUid,
        zone,
        name: "oakum-check",
        project: "default",
        jobs: ["host"],
        images: image ? [{ source: image, architecture: "amd64" }] : [],
        boot: { userData: "#cloud-config\n{}\n", script: "true" },
      }),
  });
  for await (const result of checks) {
    results.push(result);
    if (!output) print(result.error ? `FAILED  ${result.name}: ${result.error}` : `ok      ${result.name}`);
  }
  const failed = results.filter(({ error }) => error).length;
  if (output) printData({ items: results }, output);
  else print(`${results.length - failed} passed, ${failed} failed`);
  if (failed > 0) process.exitCode = 1;
}

export async function pools(provider: string, { project, output }: ProjectOptions & OutputOptions): Promise<void> {
  const response = await withApi("provider pools", (_, connection) =>
    connection.stub(ProvisionerServiceService).listPools({ project, provider }),
  );
  if (output) return printData(printMessage("oakum.provisioner.v1.ListPoolsResponse", response), output);
  const rows = [
    ...response.pools.flatMap((pool) =>
      (["active", "inactive", "unreachable"] as const).flatMap((state) =>
        pool[state].map((name) => [name, pool.cluster ? `${pool.cluster}/${pool.group}` : "-", state]),
      ),
    ),
    ...response.spareHosts.map((name) => [name, "-", "spare"]),
    ...response.unreachableHosts.map((name) => [name, "-", "unreachable"]),
  ];
  print(...(rows.length > 0 ? table([["NAME", "POOL", "STATE"], ...rows]) : [`Provider ${provider} has no machines.`]));
}
