// The columns of `oakum get` for the kinds that oakum makes itself. These kinds need no other rules.
import type { MachineSet, StorageVolume } from "../../api/index.js";
import type { ResourceOf } from "../../api/kind.js";
import type { DerivedKindKey, Group, kinds, Whole } from "../../api/kinds.js";
import { formatAge, formatSize } from "../../api/units.js";
import { type Columns, clusterCell } from "./definition.js";

function groupColumns(group: Group | Whole<MachineSet>): Columns {
  const { spec, status } = group;
  return {
    CLUSTER: clusterCell(group),
    VERSION: status.version,
    MACHINES: `${status.readyReplicas}/${spec.replicas}`,
  };
}

function describeVolumeUse({ metadata, status }: Whole<StorageVolume>, nowMs: number): string {
  if (metadata.deletingSince) return "Deleting";
  if (status.machine) return "In use";
  const kept = `Kept for ${formatAge(status.keptSince, nowMs)}`;
  return status.lastMachine ? `${kept}, from ${status.lastMachine}` : kept;
}

type ColumnTable = {
  readonly [Key in DerivedKindKey]: (resource: ResourceOf<(typeof kinds)[Key]>, nowMs: number) => Columns;
};

export const DERIVED_COLUMNS: ColumnTable = {
  clusterClassRevision: () => ({}),
  clusterInfrastructure: ({ spec, status }) => ({
    PROVIDER: spec.provider,
    ENDPOINT: status.endpoint?.address ?? "",
    INGRESSES: status.ingresses.map(({ name, address }) => `${name}=${address}`).join(","),
  }),
  clusterMembership: ({ spec }) => ({ MEMBERS: spec.members.length }),
  controlPlane: groupColumns,
  disruptionBudget: ({ spec, status }) => ({
    PERMITS: [...Object.keys(spec.permits), ...Object.keys(spec.claims)].sort().join(","),
    WAITING: status.waitingHosts,
  }),
  host: (host) => ({
    CLUSTER: clusterCell(host),
    PROFILES: Object.keys(host.status.profiles).sort().join(","),
    OS: host.status.facts?.os ?? "",
  }),
  machineDeployment: groupColumns,
  machinePool: groupColumns,
  machineSet: groupColumns,
  operation: ({ spec }) => ({ HOST: spec.host }),
  volume: (volume, nowMs) => ({
    PROVIDER: volume.spec.provider,
    ZONE: volume.spec.zone,
    SIZE: volume.spec.size > 0 ? formatSize(volume.spec.size) : "",
    MACHINE: volume.status.machine,
    USE: describeVolumeUse(volume, nowMs),
  }),
};
