import { conditionOf, converges, HELD, isCurrent, READY } from "../../libs/api/conditions.js";
import { ConditionStatus } from "../../libs/api/index.js";
import { type AnyResource, type Entry, type Group, groupKinds, isKind, kinds } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { formatDuration, formatSize } from "../../libs/api/units.js";
import { progressOf } from "../../libs/model/rollout/phases.js";
import { describeTarget } from "../../libs/model/rollout/targets.js";

export function age(since: Date | undefined): string {
  const seconds = Math.max(0, Math.floor((Date.now() - (since?.getTime() ?? Date.now())) / 1000));
  return /^\d+[a-z]+/.exec(formatDuration(seconds * 1000))?.[0] ?? "";
}

/** `Ready`, or the reason and message of what it waits for. */
export function stateOf(resource: AnyResource): string {
  const ready = conditionOf(resource, READY);
  if (ready === undefined || !isCurrent(resource)) return resource.metadata.deletingSince ? "Deleting" : "Pending";
  if (ready.status !== ConditionStatus.TRUE) return `${ready.reason}: ${ready.message}`;
  return resource.metadata.deletingSince ? "Deleting" : ready.reason === HELD ? `Ready, ${ready.message}` : "Ready";
}

export function simulatedMark(entry: Entry): string {
  const simulated = isKind(entry, kinds.host)
    ? entry.resource.status.facts?.simulated
    : (entry.resource.status as { simulated?: boolean } | undefined)?.simulated;
  return simulated ? " (simulated)" : "";
}

const isGroup = (entry: Entry): entry is Entry<Group> => groupKinds.some((kind) => isKind(entry, kind));

function ownColumns(entry: Entry): Record<string, string | number> {
  const CLUSTER = entry.resource.metadata.labels[CLUSTER_LABEL] ?? "";
  if (isKind(entry, kinds.cluster)) {
    const { spec, status } = entry.resource;
    return {
      CLASS: spec.class,
      REVISION: status.classRevision || "",
      VERSION:
        status.version === spec.version || status.version === ""
          ? status.version
          : `${status.version} → ${spec.version}`,
      MACHINES: `${status.readyMachines}/${status.wantedMachines}`,
    };
  }
  if (isKind(entry, kinds.machine)) {
    const { spec, status } = entry.resource;
    return {
      CLUSTER,
      PROVIDER: spec.container ? `${spec.container.type} on ${spec.container.host}` : spec.provider,
      ZONE: status.zone,
      VERSION: status.version,
      ADDRESS: status.addresses.join(","),
    };
  }
  if (isKind(entry, kinds.subnet)) {
    const { spec, status } = entry.resource;
    return {
      CIDR: spec.cidr,
      SPACE: spec.space,
      PROVIDER: spec.provider,
      ALLOCATED: Object.keys(status.allocations).length,
    };
  }
  if (isKind(entry, kinds.volume)) {
    const { metadata, spec, status } = entry.resource;
    const kept = `Kept for ${age(status.keptSince)}${status.lastMachine && `, from ${status.lastMachine}`}`;
    return {
      PROVIDER: spec.provider,
      ZONE: spec.zone,
      SIZE: spec.size > 0 ? formatSize(spec.size) : "",
      MACHINE: status.machine,
      USE: metadata.deletingSince ? "Deleting" : status.machine ? "In use" : kept,
    };
  }
  if (isKind(entry, kinds.rollout)) {
    const { spec, status } = entry.resource;
    const { arrived, total, waves } = progressOf(status);
    return {
      TARGET: describeTarget(spec),
      WAVE: waves > 0 ? `${status.wave}/${waves}` : "",
      CLUSTERS: `${arrived}/${total}`,
    };
  }
  if (isKind(entry, kinds.gitSource)) {
    const { spec, status } = entry.resource;
    return { URL: spec.url, BRANCH: spec.branch, COMMIT: status.appliedCommit.slice(0, 8) };
  }
  if (isKind(entry, kinds.hook))
    return { ADDRESS: entry.resource.spec.address, HOOKS: entry.resource.spec.hooks.join(",") };
  if (isKind(entry, kinds.clusterInfrastructure))
    return {
      PROVIDER: entry.resource.spec.provider,
      ENDPOINT: entry.resource.status.endpoint?.address ?? "",
      INGRESSES: entry.resource.status.ingresses.map(({ name, address }) => `${name}=${address}`).join(","),
    };
  if (isGroup(entry) || isKind(entry, kinds.machineSet)) {
    return {
      CLUSTER,
      VERSION: entry.resource.status.version,
      MACHINES: `${entry.resource.status.readyReplicas}/${entry.resource.spec.replicas}`,
    };
  }
  if (isKind(entry, kinds.host)) {
    const { facts, profiles } = entry.resource.status;
    return { CLUSTER, PROFILES: Object.keys(profiles).sort().join(","), OS: facts?.os ?? "" };
  }
  if (isKind(entry, kinds.hostProfile))
    return { HOSTS: `${entry.resource.status.readyHosts}/${entry.resource.status.hosts}` };
  if (isKind(entry, kinds.provider))
    return { TYPE: entry.resource.spec.type, ZONES: entry.resource.status.zones.join(",") };
  if (isKind(entry, kinds.clusterClass))
    return { PROVISIONER: entry.resource.spec.provisioner, REVISION: entry.resource.metadata.generation };
  if (isKind(entry, kinds.disruptionBudget)) {
    return {
      PERMITS: Object.keys(entry.resource.spec.permits)
        .concat(Object.keys(entry.resource.spec.claims))
        .sort()
        .join(","),
      WAITING: entry.resource.status.waitingHosts,
    };
  }
  if (isKind(entry, kinds.operation)) return { HOST: entry.resource.spec.host };
  if (isKind(entry, kinds.clusterMembership)) return { MEMBERS: entry.resource.spec.members.length };
  return isKind(entry, kinds.secret) ? { KEYS: entry.resource.status.keys.join(",") } : {};
}

/** One row of a table, by heading. */
export function columnsOf(entry: Entry): Record<string, string> {
  const { resource } = entry;
  return {
    NAME: resource.metadata.name,
    ...Object.fromEntries(Object.entries(ownColumns(entry)).map(([heading, value]) => [heading, String(value) || "-"])),
    AGE: age(resource.metadata.createdAt),
    ...(converges(resource) && { STATE: stateOf(resource) + simulatedMark(entry) }),
  };
}

export function rowsOf(entries: readonly Entry[]): string[][] {
  const rows = entries.map(columnsOf);
  return rows[0] ? [Object.keys(rows[0]), ...rows.map((row) => Object.values(row))] : [];
}
