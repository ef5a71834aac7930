// `oakum status` without a cluster's name.

import type { DescribeInstallationResponse, Host } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { listAll, toEntries } from "../../client/resources.js";
import { rowsOf } from "../../output/columns.js";
import { printData } from "../../output/formats.js";
import { printLines, printNote, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { StatusOptions } from "./command.js";
import { describeSummary } from "./describe-summary.js";
import { describeBlockedBudgets, describeHostRemarks } from "./remarks.js";
import { type ObservedFleet, summariseFleet } from "./summary.js";

/** A project's viewer is allowed to make every one of these calls. */
async function observeFleet(
  system: SystemApi,
  project: string,
  installation: DescribeInstallationResponse,
): Promise<ObservedFleet> {
  const [clusters, hosts, deployments, pools, classes, rollouts, gitSources, identities] = await Promise.all([
    listAll(system, kinds.cluster, project),
    listAll(system, kinds.host, project),
    listAll(system, kinds.machineDeployment, project),
    listAll(system, kinds.machinePool, project),
    listAll(system, kinds.clusterClass, project),
    listAll(system, kinds.rollout, project),
    listAll(system, kinds.gitSource, project),
    system.listIdentities(),
  ]);
  const workerGroups = [...deployments, ...pools];
  return { clusters, hosts, workerGroups, classes, rollouts, gitSources, identities: identities.items, installation };
}

/** A cluster's hosts are covered by the cluster's row, unless they are held or have a warning. */
function needsOwnRow({ metadata, status }: Whole<Host>): boolean {
  return !metadata.labels[CLUSTER_LABEL] || status.hold !== undefined || status.warnings.length > 0;
}

function joinWithBlankLines(blocks: readonly string[][]): string[] {
  return blocks.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
}

/** Prints a table of the clusters, a table of hosts, and then a summary. */
export async function printFleet(
  system: SystemApi,
  installation: DescribeInstallationResponse,
  { project, output }: StatusOptions,
): Promise<void> {
  const [observed, budgets] = await Promise.all([
    observeFleet(system, project, installation),
    listAll(system, kinds.disruptionBudget, project),
  ]);
  const summary = summariseFleet(observed);
  const hosts = observed.hosts.filter(needsOwnRow);
  const clusterEntries = toEntries(kinds.cluster, observed.clusters);
  const hostEntries = toEntries(kinds.host, hosts);

  if (output) {
    printData({ items: [...clusterEntries, ...hostEntries].map(printResource), summary }, output);
    return;
  }

  if (clusterEntries.length === 0 && hostEntries.length === 0) printNote("No clusters and no hosts.");
  const remarks = hosts.flatMap((host) =>
    describeHostRemarks(host).map((remark) => `${host.metadata.name}: ${remark}`),
  );
  printLines(
    joinWithBlankLines([
      table(rowsOf(clusterEntries)),
      table(rowsOf(hostEntries)),
      [...remarks, ...describeBlockedBudgets(budgets)],
      describeSummary(summary),
    ]),
  );
}
