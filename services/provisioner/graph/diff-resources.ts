// Describes, for `oakum plan`, how a provider's resources would change.

import { deepEqual } from "fast-equals";
import { Change, type ProviderResource } from "../../../libs/api/index.js";
import { formatSize } from "../../../libs/api/units.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import { distinctNodes } from "./graph.js";
import { type ResourceNode, TIERS } from "./plan-resources.js";

function summarise({ network, volume, balancer }: ProviderResource): string {
  if (network) return network.cidr;
  if (volume) return formatSize(volume.size);
  return balancer ? `port ${balancer.port} to ${balancer.targetPort}` : "";
}

function detailOf(node: ResourceNode): string {
  const needs = node.dependencies.map(({ kind, description }) => `needs ${kind} ${description.name}`);
  return [summarise(node.description), ...needs].filter(Boolean).join(", ");
}

function changeOf(action: string, node: ResourceNode, detail: string): Change {
  const { kind: area, id: target, description } = node;
  return Change.fromPartial({ action, kind: "ProviderResource", name: description.name, area, target, detail });
}

/** A balancer's members are ignored. They come and go with machines, which have their own lines in a plan. */
function isUnchanged(before: ResourceNode, after: ResourceNode): boolean {
  const withoutMembers = ({ description }: ResourceNode): object => ({
    ...description,
    balancer: { ...description.balancer, members: [] },
  });
  return deepEqual(withoutMembers(before), withoutMembers(after));
}

function nodesById(roots: readonly ResourceNode[]): Map<string, ResourceNode> {
  return new Map(distinctNodes(roots).map((node) => [node.id, node]));
}

/**
 * Returns the changes in the order in which the executor would make them. Of the provider's `volumes`, one that holds
 * data is attached instead of created, and kept instead of deleted.
 */
export function diffResources(
  before: readonly ResourceNode[],
  after: readonly ResourceNode[],
  volumes: readonly VolumeRecord[],
): Change[] {
  const oldNodes = nodesById(before);
  const newNodes = nodesById(after);
  const volumesWithData = new Map(
    volumes.filter(({ status }) => status.used).map((volume) => [volume.spec.id, volume]),
  );

  function describe(node: ResourceNode, action: string, actionOnData: string): Change {
    const volume = volumesWithData.get(node.id);
    if (volume === undefined) return changeOf(action, node, detailOf(node));
    return changeOf(actionOnData, node, `Volume ${volume.metadata.name}, ${formatSize(volume.spec.size)}`);
  }

  const changes: Change[] = [];
  for (const node of newNodes.values()) {
    const old = oldNodes.get(node.id);
    if (old === undefined) changes.push(describe(node, "create", "attach"));
    else if (!isUnchanged(old, node)) changes.push(describe(node, "update", "attach"));
  }
  const removed = [...oldNodes.values()].filter(({ id }) => !newNodes.has(id));
  const inDeletionOrder = TIERS.flat().flatMap((kind) => removed.filter((node) => node.kind === kind));
  return [...changes, ...inDeletionOrder.map((node) => describe(node, "delete", "keep"))];
}
