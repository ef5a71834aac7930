// Finds the volumes that a deletion affects, so that the user can be told about them before confirming.

import type { Reference, StorageVolume } from "../../libs/api/index.js";
import { type Entry, type Kind, kinds, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { groupBy } from "../../libs/base/order.js";
import { listSome } from "../../libs/base/text.js";
import { printNote } from "../output/terminal.js";
import type { SystemApi } from "../sdk/client.js";
import { listAll } from "./resources.js";

const MAX_NAMES_SHOWN = 10;

/** Lists the volumes that the machines among `resources` have used. The machines must all be in one project. */
export async function listVolumesOfMachines(
  system: SystemApi,
  resources: readonly Pick<Reference, "kind" | "project" | "name">[],
): Promise<Whole<StorageVolume>[]> {
  const machines = resources.filter(({ kind }) => kind === kinds.machine.name);
  const project = machines[0]?.project;
  if (project === undefined) return [];

  const machineNames = new Set(machines.map(({ name }) => name));
  const volumes = await listAll(system, kinds.volume, project);
  return volumes.filter(
    ({ metadata, status }) => machineNames.has(status.machine) && status.used && !metadata.deletingSince,
  );
}

function isRelated({ metadata, spec }: Whole<StorageVolume>, entries: readonly Entry[]): boolean {
  const includes = (kind: Kind, name: string | undefined): boolean =>
    entries.some((entry) => entry.kind === kind && entry.resource.metadata.name === name);
  return (
    includes(kinds.provider, spec.provider) ||
    includes(kinds.machine, spec.madeFor) ||
    includes(kinds.cluster, metadata.labels[CLUSTER_LABEL])
  );
}

/** Lists the volumes that were made for the clusters and machines among `entries`, or that are at its Providers. */
export async function listRelatedVolumes(
  system: SystemApi,
  entries: readonly Entry[],
): Promise<Whole<StorageVolume>[]> {
  const related: Whole<StorageVolume>[] = [];
  for (const [project, inProject] of groupBy(entries, ({ resource }) => resource.metadata.project)) {
    const volumes = await listAll(system, kinds.volume, project);
    related.push(...volumes.filter((volume) => !volume.metadata.deletingSince && isRelated(volume, inProject)));
  }
  return related;
}

export function formatVolumeNames(volumes: readonly Whole<StorageVolume>[]): string {
  const names = volumes.map(({ metadata }) => metadata.name);
  return listSome(names, MAX_NAMES_SHOWN);
}

export function printKeptVolumes(volumes: readonly Whole<StorageVolume>[]): void {
  if (volumes.length > 0)
    printNote(`These volumes are kept, until \`oakum delete volume\`: ${formatVolumeNames(volumes)}`);
}

export function printDeletedVolumes(volumes: readonly Whole<StorageVolume>[]): void {
  if (volumes.length > 0) printNote(`These volumes are deleted, with all their data: ${formatVolumeNames(volumes)}`);
}
