import type { MachinesResponse } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { toDuration } from "../../../libs/api/units.js";
import { UsageError } from "../../../libs/base/errors.js";
import { listSome } from "../../../libs/base/text.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { toEntries } from "../../client/resources.js";
import { listVolumesOfMachines, printDeletedVolumes, printKeptVolumes } from "../../client/volumes.js";
import { waitUntilGone } from "../../client/wait.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { requireConsent } from "../../output/prompts.js";
import { print, printLines } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { ForceDrainOptions, RemoveMachinesOptions, RetryMachinesOptions } from "./command.js";

/** Prints the machines for which a batch call succeeded, and then throws if it failed for any other. */
function reportResults({ results }: MachinesResponse, outcome: string, { output }: OutputOptions): void {
  const machines = results.flatMap(({ machine }) => (machine ? kinds.machine.complete(machine) : []));
  if (output) printData({ items: toEntries(kinds.machine, machines).map(printResource) }, output);
  else printLines(machines.map(({ metadata }) => `Machine ${metadata.name} ${outcome}`));

  const errors = results.flatMap(({ error }) => error?.message ?? []);
  if (errors.length > 0) throw new Error(errors.join("\n"));
}

export async function retryMachines(machines: string[], options: RetryMachinesOptions): Promise<void> {
  const response = await withServer("machine retry", ({ provisioner }) =>
    provisioner.retryMachines({ project: options.project, machines }),
  );
  reportResults(response, "is started afresh", options);
}

/** Says what happens to the machines' volumes, and asks for confirmation. */
async function confirmRemoval(
  system: SystemApi,
  machines: readonly string[],
  options: RemoveMachinesOptions,
): Promise<void> {
  const { project, keepInstance, deleteVolumes, force, yes } = options;
  if (!keepInstance) {
    const references = machines.map((name) => ({ kind: kinds.machine.name, project, name }));
    const volumes = await listVolumesOfMachines(system, references);
    if (deleteVolumes) printDeletedVolumes(volumes);
    else printKeptVolumes(volumes);
  }
  if (yes) return;

  const containers = force ? ", with any containers" : "";
  const instanceAction = keepInstance ? "keep" : "release";
  await requireConsent(`Remove ${listSome(machines)}${containers}, and ${instanceAction} the instances?`, "removed");
}

async function waitUntilRemoved(
  system: SystemApi,
  { results }: MachinesResponse,
  options: RemoveMachinesOptions,
): Promise<void> {
  for (const { machine } of results) {
    if (machine?.metadata === undefined) continue;
    await waitUntilGone(system, kinds.machine, options.project, machine.metadata.uid, { timeoutMs: options.timeout });
  }
}

export async function removeMachines(machines: string[], options: RemoveMachinesOptions): Promise<void> {
  const { project, keepInstance, deleteVolumes, force, forceAfter, wait } = options;
  if (forceAfter !== undefined && !force) throw new UsageError("--force-after needs --force");

  await withServer("machine remove", async ({ system, provisioner }) => {
    await confirmRemoval(system, machines, options);
    const response = await provisioner.requestRemoval({
      project,
      machines,
      keepInstances: keepInstance,
      deleteVolumes,
      force,
      forceAfter: forceAfter === undefined ? undefined : toDuration(forceAfter),
    });

    if (wait) await waitUntilRemoved(system, response, options);
    reportResults(response, wait ? "removed" : "is being removed", options);
  });
}

export async function forceDrain(name: string, { project, reason }: ForceDrainOptions): Promise<void> {
  await withServer("machine force-drain", ({ topology }) => topology.forceDrain({ project, name, reason }));
  print(`Machine ${name} is drained by force`);
}
