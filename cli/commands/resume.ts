import { type ResumeAfterRestoreResponse, TopologyServiceService } from "../../libs/api/index.js";
import { UsageError } from "../../libs/base/errors.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { withApi } from "../client/connect.js";
import { qualified } from "../output/changes.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { canAsk, confirm, print, table, tell } from "../output/terminal.js";

type Options = OutputOptions & Readonly<{ plan?: boolean; yes?: boolean; wait?: boolean }>;

function linesOf({ differences, pausedClusters, pausedSources }: ResumeAfterRestoreResponse): string[] {
  const rows = differences.flatMap(({ subject, reason, message }) =>
    subject ? [[`${subject.kind} ${qualified(subject)}`, reason, message]] : [],
  );
  const paused = pausedClusters.map(
    (cluster) =>
      `Cluster ${qualified(cluster)} stays paused, as it may have moved on. Apply what it is now, and then resume it by name.`,
  );
  const sources = pausedSources.map(
    (source) =>
      `GitSource ${qualified(source)} stays paused, as it may declare machines that run already. Check that, and then run \`oakum git resume\`.`,
  );
  return [...(rows.length > 0 ? table(rows) : ["Nothing differs from the backup."]), ...paused, ...sources];
}

/** `oakum resume` with no cluster. */
export async function resumeAfterRestore({ plan = false, yes, wait, output }: Options): Promise<void> {
  if (wait) throw new UsageError("--wait needs a cluster's name");
  await withApi("resume", async (_, connection) => {
    const topology = connection.stub(TopologyServiceService);
    // With no terminal, the differences are still in the answer.
    const asks = !plan && !yes && canAsk();
    if (asks) tell(...linesOf(await topology.resumeAfterRestore({ dryRun: true })));
    if (asks && !(await confirm("Let oakum act again?"))) throw new Error("oakum stays paused");
    const response = await topology.resumeAfterRestore({ dryRun: plan });
    if (output) return printData(printMessage("oakum.topology.v1.ResumeAfterRestoreResponse", response), output);
    print(...(asks ? [] : linesOf(response)), ...(plan ? [] : ["oakum acts again."]));
  });
}
