import { API_ADDRESS_HELD, conditionOf, isReady, reasonOf } from "../../../libs/api/conditions.js";
import type { DescribeInstallationResponse, DisruptionBudget, Host } from "../../../libs/api/index.js";
import { type Entry, groupKinds, type Kind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import { severityOf } from "../../../libs/api/reasons.js";
import { count } from "../../../libs/base/text.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../../client/connect.js";
import { type Api, getOne, listAll } from "../../client/resources.js";
import { backupLines } from "../../output/backups.js";
import { rowsOf, simulatedMark, stateOf } from "../../output/columns.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { print, table, tell, warn } from "../../output/terminal.js";
import { describeSummary } from "./describe-summary.js";
import { describeFailures, failuresOf } from "./failures.js";
import { observeFleet } from "./observe-fleet.js";
import { summarise } from "./summary.js";

type Parts = readonly (readonly [Kind, readonly Entry["resource"][]])[];

const entriesOf = (parts: Parts): Entry[] =>
  parts.flatMap(([kind, all]) => all.map((resource) => ({ kind, resource })));

/** What a host's own state does not say: that names only the first problem. */
function remarksOn({ status: { problems, warnings, hold } }: Whole<Host>): string[] {
  const further = problems.slice(hold ? 0 : 1).map(({ area, target, message }) => `${area} ${target}: ${message}`);
  return [...further, ...warnings.map((warning) => `warning: ${warning}`)];
}

function budgetLines(budgets: readonly Whole<DisruptionBudget>[]): string[] {
  return budgets
    .filter((budget) => !isReady(budget))
    .map((budget) => `Permits of ${budget.metadata.name}, ${budget.status.waitingHosts} waiting. ${stateOf(budget)}`);
}

async function showCluster(api: Api, name: string, { project, output }: ProjectOptions & OutputOptions): Promise<void> {
  const cluster = await getOne(api, kinds.cluster, project, name);
  const selector = `${CLUSTER_LABEL}=${name}`;
  const [groups, machines, hosts, budgets, infrastructures, memberships] = await Promise.all([
    Promise.all(groupKinds.map(async (kind) => [kind, await listAll(api, kind, project, selector)] as const)),
    listAll(api, kinds.machine, project, selector),
    listAll(api, kinds.host, project, selector),
    listAll(api, kinds.disruptionBudget, project, selector),
    listAll(api, kinds.clusterInfrastructure, project, selector),
    listAll(api, kinds.clusterMembership, project, selector),
  ]);
  if (output) {
    const parts: Parts = [
      [kinds.cluster, [cluster]],
      ...groups,
      [kinds.machine, machines],
      [kinds.host, hosts],
      [kinds.disruptionBudget, budgets],
      [kinds.clusterInfrastructure, infrastructures],
    ];
    return printData({ items: entriesOf(parts).map(printResource) }, output);
  }

  const state = (kind: Kind, resource: Entry["resource"]): string =>
    stateOf(resource) + simulatedMark({ kind, resource });
  const waitsOf = ({ metadata }: Entry["resource"]) =>
    cluster.status.waits.filter(({ subject }) => subject?.uid === metadata.uid);
  const remarks = new Map(hosts.map((host) => [host.metadata.name, remarksOn(host)]));
  const rows = [
    [
      `Cluster ${name}`,
      `class ${cluster.spec.class}, revision ${cluster.status.classRevision}`,
      state(kinds.cluster, cluster),
    ],
  ];
  const deployments = groups.flatMap(([, all]) => all);
  for (const deployment of deployments) {
    const group = deployment.metadata.labels[GROUP_LABEL];
    const [branch, trunk] = deployment === deployments.at(-1) ? ["└─", "  "] : ["├─", "│ "];
    const tally = [`${deployment.status.readyReplicas}/${deployment.spec.replicas} ready`, deployment.spec.version]
      .filter(Boolean)
      .join(", ");
    // The group's own state is among its waits too. This one says why it has not begun.
    const pending = waitsOf(deployment).find(
      ({ reason }) => reason !== reasonOf(deployment) && ["waiting", "resting"].includes(severityOf(reason)),
    );
    rows.push([
      `${branch} group ${group}`,
      tally,
      [stateOf(deployment).replace(/:.*/s, ""), pending?.message].filter(Boolean).join("; "),
    ]);
    const own = machines.filter(({ metadata }) => metadata.labels[GROUP_LABEL] === group);
    for (const machine of own) {
      const { zone, addresses, version } = machine.status;
      const where = [version, zone && `zone ${zone}`, ...addresses].filter(Boolean).join(", ");
      rows.push([
        `${trunk} ${machine === own.at(-1) ? "└─" : "├─"} ${machine.metadata.name}`,
        where,
        state(kinds.machine, machine),
      ]);
      for (const remark of [
        ...waitsOf(machine).map(({ message }) => message),
        ...(remarks.get(machine.metadata.name) ?? []),
      ])
        rows.push([trunk, "", remark]);
    }
  }
  const ingresses = infrastructures
    .flatMap(({ status }) => status.ingresses)
    .map(({ name, address, holders, members, conditions: [ready] }) => {
      const trouble = ready?.message ? `. ${ready.reason}: ${ready.message}` : "";
      return `Ingress ${name} at ${address || "no address yet"}${holders.length > 0 ? ` on ${holders.join(", ")}` : ""}, ${count(members.length, "member")}${trouble}`;
    });
  const apiAddress = memberships
    .flatMap((membership) => conditionOf(membership, API_ADDRESS_HELD) ?? [])
    .map(({ message }) => `API address: ${message}`);
  for (const line of [
    ...table(rows),
    ...apiAddress,
    ...ingresses,
    ...backupLines(cluster.status.backup),
    ...budgetLines(budgets),
    ...table(
      describeFailures(failuresOf(entriesOf([[kinds.machine, machines]]))).map((line, at) => [
        at === 0 ? "Failing" : "",
        line,
      ]),
    ),
  ])
    print(line);
}

/** The clusters, the hosts that are in none, any other host that is held or has a warning, and then a summary. */
async function showFleet(
  api: Api,
  installation: DescribeInstallationResponse,
  { project, output }: ProjectOptions & OutputOptions,
): Promise<void> {
  const [clusters, allHosts, budgets] = await Promise.all([
    listAll(api, kinds.cluster, project),
    listAll(api, kinds.host, project),
    listAll(api, kinds.disruptionBudget, project),
  ]);
  const summary = summarise(await observeFleet(api, project, { clusters, hosts: allHosts, installation }));
  const hosts = allHosts.filter(
    ({ metadata, status }) => !metadata.labels[CLUSTER_LABEL] || status.hold || status.warnings.length > 0,
  );
  const ofClusters = entriesOf([[kinds.cluster, clusters]]);
  const ofHosts = entriesOf([[kinds.host, hosts]]);
  if (output) return printData({ items: [...ofClusters, ...ofHosts].map(printResource), summary }, output);
  const remarks = hosts.flatMap((host) => remarksOn(host).map((remark) => `${host.metadata.name}: ${remark}`));
  const blocks = [
    table(rowsOf(ofClusters)),
    table(rowsOf(ofHosts)),
    [...remarks, ...budgetLines(budgets)],
    describeSummary(summary),
  ].filter((lines) => lines.length > 0);
  if (clusters.length + hosts.length === 0) tell("No clusters and no hosts.");
  for (const line of blocks.flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines))) print(line);
}

export function status(cluster: string | undefined, options: ProjectOptions & OutputOptions): Promise<void> {
  return withApi("status", async (api) => {
    const installation = await api.describeInstallation({});
    if (installation.status?.restore?.paused)
      warn(["oakum has been restored, and this may be out of date; `oakum resume --plan` shows what differs"]);
    await (cluster === undefined ? showFleet(api, installation, options) : showCluster(api, cluster, options));
  });
}
