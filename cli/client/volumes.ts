import type { Reference, StorageVolume } from "../../libs/api/index.js";
import { type Entry, type Kind, kinds, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { groupBy } from "../../libs/base/order.js";
import { listSome } from "../../libs/base/text.js";
import { type Api, listAll } from "./resources.js";

/** The volumes of those among `resources` that are machines. */
export async function volumesOf(
  api: Api,
  resources: readonly Pick<Reference, "kind" | "project" | "name">[],
): Promise<Whole<StorageVolume>[]> {
  const machines = resources.filter(({ kind }) => kind === kinds.machine.name);
  const names = new Set(machines.map(({ name }) => name));
  const [first] = machines;
  const volumes = first ? await listAll(api, kinds.volume, first.project) : [];
  return volumes.filter(({ metadata, status }) => names.has(status.machine) && status.used && !metadata.deletingSince);
}

export const namesOf = (volumes: readonly Whole<StorageVolume>[]): string =>
  listSome(
    volumes.map(({ metadata }) => metadata.name),
    10,
  );

/** No line, or one. */
export function describeKept(volumes: readonly Whole<StorageVolume>[]): string[] {
  return volumes.length > 0 ? [`These volumes are kept, until \`oakum delete volume\`: ${namesOf(volumes)}`] : [];
}

/** Those that were made for these clusters and machines, or are at these Providers. */
export async function volumesBehind(api: Api, entries: readonly Entry[]): Promise<Whole<StorageVolume>[]> {
  const found: Whole<StorageVolume>[] = [];
  for (const [project, own] of groupBy(entries, ({ resource }) => resource.metadata.project)) {
    const has = (kind: Kind, name: string | undefined): boolean =>
      own.some((entry) => entry.kind === kind && entry.resource.metadata.name === name);
    const isBehind = ({ metadata, spec }: Whole<StorageVolume>): boolean =>
      has(kinds.provider, spec.provider) ||
      has(kinds.machine, spec.madeFor) ||
      has(kinds.cluster, metadata.labels[CLUSTER_LABEL]);
    const volumes = await listAll(api, kinds.volume, project);
    found.push(...volumes.filter((volume) => !volume.metadata.deletingSince && isBehind(volume)));
  }
  return found;
}
