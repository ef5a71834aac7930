import type { ResumeAfterRestoreResponse } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { editCluster } from "../../client/edit-cluster.js";
import { printData } from "../../output/formats.js";
import { qualifiedName } from "../../output/names.js";
import { canAsk, confirm } from "../../output/prompts.js";
import { print, printLines, printNote, table } from "../../output/terminal.js";
import type { TopologyApi } from "../../sdk/client.js";
import type { ResumeOptions } from "./command.js";

function describeDifferences({ differences, pausedClusters, pausedSources }: ResumeAfterRestoreResponse): string[] {
  const rows = differences.flatMap(({ subject, reason, message }) =>
    subject ? [[`${subject.kind} ${qualifiedName(subject)}`, reason, message]] : [],
  );
  const lines = rows.length > 0 ? table(rows) : ["Nothing differs from the backup."];

  for (const cluster of pausedClusters) {
    lines.push(
      `Cluster ${qualifiedName(cluster)} stays paused, as it may have moved on. Apply what it is now, and then resume it by name.`,
    );
  }
  for (const source of pausedSources) {
    lines.push(
      `GitSource ${qualifiedName(source)} stays paused, as it may declare machines that run already. Check that, and then run \`oakum git resume\`.`,
    );
  }
  return lines;
}

async function confirmResume(topology: TopologyApi): Promise<void> {
  printNote(...describeDifferences(await topology.resumeAfterRestore({ dryRun: true })));
  if (!(await confirm("Let oakum act again?"))) throw new Error("oakum stays paused");
}

async function resumeAfterRestore({ plan, yes, wait, output }: ResumeOptions): Promise<void> {
  if (wait) throw new UsageError("--wait needs a cluster's name");

  await withServer("resume", async ({ topology }) => {
    // Without a terminal the command goes ahead, and the differences are printed with the result instead.
    const isInteractive = !plan && !yes && canAsk();
    if (isInteractive) await confirmResume(topology);

    const response = await topology.resumeAfterRestore({ dryRun: plan });
    if (output) {
      printData(printMessage("oakum.topology.v1.ResumeAfterRestoreResponse", response), output);
      return;
    }
    if (!isInteractive) printLines(describeDifferences(response));
    if (!plan) print("oakum acts again.");
  });
}

export function run(cluster: string | undefined, options: ResumeOptions): Promise<void> {
  if (cluster === undefined) return resumeAfterRestore(options);
  return editCluster("resume", cluster, options, (spec) => {
    spec.paused = false;
  });
}
