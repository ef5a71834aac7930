// Renders the file in which a GitSource reports the state of its resources back to the repository.
import { conditionOf, converges, isCurrent, isReady, READY } from "../../../libs/api/conditions.js";
import type { GitSourceStatus, Machine } from "../../../libs/api/index.js";
import { type AnyResource, type Entry, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { yamlText } from "../../../libs/model/manifest/yaml-text.js";

type SyncOutcome = Pick<GitSourceStatus, "commit" | "appliedCommit" | "problems" | "leftovers">;

/** Removes timestamps from a message, because with them every retry would make a new commit. */
const withoutTimestamps = (text: string): string => text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.]*Z/g, "…");

function stateOf(resource: AnyResource): object {
  if (resource.metadata.deletingSince) return { ready: false, reason: "Deleting" };
  if (!converges(resource)) return {};
  if (isReady(resource)) return { ready: true };
  const condition = isCurrent(resource) ? conditionOf(resource, READY) : undefined;
  const message = withoutTimestamps(condition?.message ?? "");
  return { ready: false, reason: condition?.reason ?? "Pending", message: message || undefined };
}

function machineOf({ metadata, status }: Whole<Machine>, ready: boolean): object {
  const { zone, version, addresses, simulated } = status;
  return {
    name: metadata.name,
    ready,
    zone: zone || undefined,
    version: version || undefined,
    addresses,
    simulated: simulated || undefined,
  };
}

/** Equal states give equal text, provided that `owned` and `machines` are sorted. A Secret appears by name only. */
export function renderCurrent(
  name: string,
  outcome: SyncOutcome,
  owned: readonly Entry[],
  machines: readonly Whole<Machine>[],
): string {
  const machinesIn = groupBy(machines, ({ metadata }) => metadata.labels[CLUSTER_LABEL] ?? "");
  const resources = owned.map((entry) => {
    const { uid, name } = entry.resource.metadata;
    const cluster = isKind(entry, kinds.cluster) && {
      classRevision: entry.resource.status.classRevision || undefined,
      version: entry.resource.status.version || undefined,
      machines: (machinesIn.get(name) ?? []).map((machine) => machineOf(machine, isReady(machine))),
    };
    const leftover = outcome.leftovers.find(({ resource }) => resource?.uid === uid)?.reason;
    return { kind: entry.kind.name, name, ...stateOf(entry.resource), leftover, ...cluster };
  });
  const { commit, appliedCommit, problems } = outcome;
  const content = { commit, appliedCommit, errors: problems.map(withoutTimestamps), resources };
  return `# Written by oakum's GitSource ${name}. Edits here are overwritten.\n${yamlText(content)}`;
}
