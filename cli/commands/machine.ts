import { type MachinesResponse, ProvisionerServiceService, TopologyServiceService } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { toDuration } from "../../libs/api/units.js";
import { UsageError } from "../../libs/base/errors.js";
import { listSome } from "../../libs/base/text.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { describeKept, namesOf, volumesOf } from "../client/volumes.js";
import { waitUntilGone } from "../client/wait.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, requireConsent, tell } from "../output/terminal.js";

type RemoveOptions = ProjectOptions &
  OutputOptions &
  Readonly<{
    keepInstance?: boolean;
    deleteVolumes?: boolean;
    force?: boolean;
    forceAfter?: number;
    yes?: boolean;
    wait?: boolean;
    timeout: number;
  }>;

/** Shows those that were accepted, and then throws for those that were not. */
function report({ results }: MachinesResponse, done: string, { output }: OutputOptions): void {
  const machines = results.flatMap(({ machine }) => (machine ? kinds.machine.complete(machine) : []));
  if (output)
    printData({ items: machines.map((resource) => printResource({ kind: kinds.machine, resource })) }, output);
  else for (const { metadata } of machines) print(`Machine ${metadata.name} ${done}`);
  const refusals = results.flatMap(({ error }) => error?.message ?? []);
  if (refusals.length > 0) throw new Error(refusals.join("\n"));
}

export async function retry(machines: string[], options: ProjectOptions & OutputOptions): Promise<void> {
  const request = { project: options.project, machines };
  const response = await withApi("machine retry", (_, connection) =>
    connection.stub(ProvisionerServiceService).retryMachines(request),
  );
  report(response, "is started afresh", options);
}

export async function remove(machines: string[], options: RemoveOptions): Promise<void> {
  const { project, keepInstance: keepInstances = false, force = false, forceAfter, yes, wait, timeout } = options;
  if (forceAfter !== undefined && !force) throw new UsageError("--force-after needs --force");
  const question = `Remove ${listSome(machines)}${force ? ", with any containers" : ""}, and ${keepInstances ? "keep" : "release"} the instances?`;
  await withApi("machine remove", async (api, connection) => {
    const { deleteVolumes } = options;
    const references = machines.map((name) => ({ kind: kinds.machine.name, project, name }));
    const volumes = keepInstances ? [] : await volumesOf(api, references);
    if (!deleteVolumes) tell(...describeKept(volumes));
    else if (volumes.length > 0) tell(`These volumes are deleted, with all their data: ${namesOf(volumes)}`);
    if (!yes) await requireConsent(question, "removed");
    const request = {
      project,
      machines,
      keepInstances,
      deleteVolumes,
      force,
      forceAfter: forceAfter === undefined ? undefined : toDuration(forceAfter),
    };
    const response = await connection.stub(ProvisionerServiceService).requestRemoval(request);
    for (const { machine } of wait ? response.results : [])
      if (machine?.metadata)
        await waitUntilGone(api, kinds.machine, project, machine.metadata.uid, { timeoutMs: timeout });
    report(response, wait ? "removed" : "is being removed", options);
  });
}

export async function forceDrain(
  name: string,
  { project, reason }: ProjectOptions & Readonly<{ reason: string }>,
): Promise<void> {
  await withApi("machine force-drain", (_, connection) =>
    connection.stub(TopologyServiceService).forceDrain({ project, name, reason }),
  );
  print(`Machine ${name} is drained by force`);
}
