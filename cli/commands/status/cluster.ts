// `oakum status CLUSTER`, which shows one cluster as a tree of groups and machines.

import { API_ADDRESS_HELD, conditionOf, reasonOf } from "../../../libs/api/conditions.js";
import type {
  BackupStanding,
  Cluster,
  ClusterInfrastructure,
  ClusterMembership,
  DisruptionBudget,
  Host,
  Machine,
  Wait,
} from "../../../libs/api/index.js";
import {
  type AnyResource,
  type Entry,
  type Group,
  groupKinds,
  type Kind,
  kinds,
  type Whole,
} from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import { severityOf } from "../../../libs/api/reasons.js";
import { count } from "../../../libs/base/text.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { getOne, listAll, toEntries } from "../../client/resources.js";
import { age, simulatedMark, stateOf } from "../../output/columns.js";
import { printData } from "../../output/formats.js";
import { printLines, table, titledSections } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { StatusOptions } from "./command.js";
import { describeFailures, findFailures } from "./failures.js";
import { describeBlockedBudgets, describeHostRemarks } from "./remarks.js";

type ObservedCluster = Readonly<{
  cluster: Whole<Cluster>;
  groups: readonly Entry<Group>[];
  machines: readonly Whole<Machine>[];
  hosts: readonly Whole<Host>[];
  budgets: readonly Whole<DisruptionBudget>[];
  infrastructures: readonly Whole<ClusterInfrastructure>[];
  memberships: readonly Whole<ClusterMembership>[];
}>;

type IngressStatus = Whole<ClusterInfrastructure>["status"]["ingresses"][number];

async function observeCluster(system: SystemApi, project: string, name: string): Promise<ObservedCluster> {
  const cluster = await getOne(system, kinds.cluster, project, name);
  const list = <T extends AnyResource>(kind: Kind<T>): Promise<T[]> =>
    listAll(system, kind, project, `${CLUSTER_LABEL}=${name}`);

  const [groupsByKind, machines, hosts, budgets, infrastructures, memberships] = await Promise.all([
    Promise.all(groupKinds.map(async (kind) => (await list(kind)).map((resource) => ({ kind, resource })))),
    list(kinds.machine),
    list(kinds.host),
    list(kinds.disruptionBudget),
    list(kinds.clusterInfrastructure),
    list(kinds.clusterMembership),
  ]);
  return { cluster, groups: groupsByKind.flat(), machines, hosts, budgets, infrastructures, memberships };
}

function markedState(entry: Entry): string {
  return stateOf(entry.resource) + simulatedMark(entry);
}

function waitsAbout({ metadata }: AnyResource, cluster: Whole<Cluster>): Wait[] {
  return cluster.status.waits.filter(({ subject }) => subject?.uid === metadata.uid);
}

function joinNonEmpty(parts: readonly (string | undefined)[], separator: string): string {
  return parts.filter(Boolean).join(separator);
}

function branchOf(isLast: boolean): string {
  return isLast ? "└─" : "├─";
}

function groupRow(group: Group, cluster: Whole<Cluster>, isLast: boolean): string[] {
  // The group's own state is among its waits too. Another wait says why the group's work has not begun.
  const blockingWait = waitsAbout(group, cluster).find(
    ({ reason }) => reason !== reasonOf(group) && ["waiting", "resting"].includes(severityOf(reason)),
  );
  const stateWithoutMessage = stateOf(group).replace(/:.*/s, "");
  return [
    `${branchOf(isLast)} group ${group.metadata.labels[GROUP_LABEL]}`,
    joinNonEmpty([`${group.status.readyReplicas}/${group.spec.replicas} ready`, group.spec.version], ", "),
    joinNonEmpty([stateWithoutMessage, blockingWait?.message], "; "),
  ];
}

/**
 * Returns a row for each of a group's machines, followed by a row for each remark about it. `trunk` begins every row.
 */
function machineRows(group: Group, trunk: string, { cluster, machines, hosts }: ObservedCluster): string[][] {
  const members = machines.filter(
    ({ metadata }) => metadata.labels[GROUP_LABEL] === group.metadata.labels[GROUP_LABEL],
  );
  const hostsByName = new Map(hosts.map((host) => [host.metadata.name, host]));

  return members.flatMap((machine) => {
    const { name } = machine.metadata;
    const { version, zone, addresses } = machine.status;
    const row = [
      `${trunk} ${branchOf(machine === members.at(-1))} ${name}`,
      joinNonEmpty([version, zone && `zone ${zone}`, ...addresses], ", "),
      markedState({ kind: kinds.machine, resource: machine }),
    ];

    const host = hostsByName.get(name);
    const remarks = waitsAbout(machine, cluster).map(({ message }) => message);
    if (host) remarks.push(...describeHostRemarks(host));
    return [row, ...remarks.map((remark) => [trunk, "", remark])];
  });
}

function treeRows(observed: ObservedCluster): string[][] {
  const { cluster, groups } = observed;
  const clusterRow = [
    `Cluster ${cluster.metadata.name}`,
    `class ${cluster.spec.class}, revision ${cluster.status.classRevision}`,
    markedState({ kind: kinds.cluster, resource: cluster }),
  ];
  const groupRows = groups.flatMap(({ resource: group }, index) => {
    const isLast = index === groups.length - 1;
    return [groupRow(group, cluster, isLast), ...machineRows(group, isLast ? "  " : "│ ", observed)];
  });
  return [clusterRow, ...groupRows];
}

function describeIngress({ name, address, holders, members, conditions }: IngressStatus): string {
  const [ready] = conditions;
  const location = holders.length > 0 ? ` on ${holders.join(", ")}` : "";
  const problem = ready?.message ? `. ${ready.reason}: ${ready.message}` : "";
  return `Ingress ${name} at ${address || "no address yet"}${location}, ${count(members.length, "member")}${problem}`;
}

function describeApiBalancer({ spec, status }: Whole<ClusterInfrastructure>): string[] {
  const { endpoint, apiBalancer } = status;
  if (!apiBalancer || !endpoint?.address) return [];
  const [ready] = apiBalancer.conditions;
  const members = count(apiBalancer.members.length, "member");
  const problem = ready?.message ? `. ${ready.reason}: ${ready.message}` : "";
  return [`API address: ${endpoint.address} is a load balancer of Provider ${spec.provider}, ${members}${problem}`];
}

function describeBackups({ last, pending, failed }: Partial<BackupStanding> = {}): string[] {
  if (!last && !pending && !failed) return [];

  const facts = [last ? `the last is ${last.name}, ${age(last.at)} ago` : "there is none yet"];
  if (pending) facts.push("one is being taken");
  if (failed) facts.push(`one failed ${age(failed.at)} ago: ${failed.error}`);
  return [`Backups of etcd: ${facts.join("; ")}`];
}

function describeCluster(observed: ObservedCluster): string[] {
  const { cluster, machines, budgets, infrastructures, memberships } = observed;
  const apiAddresses = memberships.flatMap((membership) => conditionOf(membership, API_ADDRESS_HELD) ?? []);
  const ingresses = infrastructures.flatMap(({ status }) => status.ingresses);
  const failures = findFailures(toEntries(kinds.machine, machines));
  return [
    ...table(treeRows(observed)),
    ...apiAddresses.map(({ message }) => `API address: ${message}`),
    ...infrastructures.flatMap(describeApiBalancer),
    ...ingresses.map(describeIngress),
    ...describeBackups(cluster.status.backup),
    ...describeBlockedBudgets(budgets),
    ...titledSections({ Failing: describeFailures(failures) }),
  ];
}

export async function printCluster(system: SystemApi, name: string, { project, output }: StatusOptions): Promise<void> {
  const observed = await observeCluster(system, project, name);
  if (!output) {
    printLines(describeCluster(observed));
    return;
  }

  const entries = [
    ...toEntries(kinds.cluster, [observed.cluster]),
    ...observed.groups,
    ...toEntries(kinds.machine, observed.machines),
    ...toEntries(kinds.host, observed.hosts),
    ...toEntries(kinds.disruptionBudget, observed.budgets),
    ...toEntries(kinds.clusterInfrastructure, observed.infrastructures),
  ];
  printData({ items: entries.map(printResource) }, output);
}
