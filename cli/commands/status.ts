import { type Entry, type Kind, kinds } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../libs/api/labels.js";
import { printResource } from "../../libs/manifest/print.js";
import { type Api, getOne, listAll, type ProjectOptions, withApi } from "../client/connect.js";
import { simulatedMark, stateOf } from "../output/columns.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, table } from "../output/terminal.js";
import { showList } from "./get.js";

export async function showCluster(
  api: Api,
  name: string,
  { project, output }: ProjectOptions & OutputOptions,
): Promise<void> {
  const cluster = await getOne(api, kinds.cluster, project, name);
  const selector = `${CLUSTER_LABEL}=${name}`;
  const [deployments, machines, hosts] = await Promise.all([
    listAll(api, kinds.machineDeployment, project, selector),
    listAll(api, kinds.machine, project, selector),
    listAll(api, kinds.host, project, selector),
  ]);
  if (output) {
    const parts: [Kind, Entry["resource"][]][] = [
      [kinds.cluster, [cluster]],
      [kinds.machineDeployment, deployments],
      [kinds.machine, machines],
      [kinds.host, hosts],
    ];
    return printData(
      { items: parts.flatMap(([kind, all]) => all.map((resource) => printResource({ kind, resource }))) },
      output,
    );
  }

  const state = (kind: Kind, resource: Entry["resource"]): string =>
    stateOf(resource) + simulatedMark({ kind, resource });
  const problemsOn = new Map(hosts.map(({ metadata, status }) => [metadata.name, status.problems]));
  const rows = [
    [
      `Cluster ${name}`,
      `class ${cluster.spec.class}, revision ${cluster.status.classRevision}`,
      state(kinds.cluster, cluster),
    ],
  ];
  for (const deployment of deployments) {
    const group = deployment.metadata.labels[GROUP_LABEL];
    const [branch, trunk] = deployment === deployments.at(-1) ? ["└─", "  "] : ["├─", "│ "];
    const tally = `${deployment.status.readyReplicas}/${deployment.spec.replicas} ready`;
    rows.push([`${branch} group ${group}`, tally, stateOf(deployment).replace(/:.*/s, "")]);
    const own = machines.filter(({ metadata }) => metadata.labels[GROUP_LABEL] === group);
    for (const machine of own) {
      const { zone, addresses } = machine.status;
      const where = [zone && `zone ${zone}`, ...addresses].filter(Boolean).join(", ");
      rows.push([
        `${trunk} ${machine === own.at(-1) ? "└─" : "├─"} ${machine.metadata.name}`,
        where,
        state(kinds.machine, machine),
      ]);
      // The machine's own state already names the first.
      for (const { area, target, message } of problemsOn.get(machine.metadata.name)?.slice(1) ?? []) {
        rows.push([trunk, "", `${area} ${target}: ${message}`]);
      }
    }
  }
  for (const line of table(rows)) print(line);
}

export function status(cluster: string | undefined, options: ProjectOptions & OutputOptions): Promise<void> {
  return withApi("status", (api) =>
    cluster === undefined ? showList(api, kinds.cluster, options) : showCluster(api, cluster, options),
  );
}
