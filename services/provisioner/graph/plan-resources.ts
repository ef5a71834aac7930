// Which resources a provider should have. Starts, sweeps and `plan` all ask here.
import { deepEqual } from "fast-equals";
import {
  Change,
  type ClusterInfrastructure,
  type Machine,
  ProviderResource,
  type Subnet,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { formatSize } from "../../../libs/api/units.js";
import { isInNetwork } from "../../../libs/base/networks.js";
import { sortedByName, sortedEntries } from "../../../libs/base/order.js";
import { VIA_PROVIDER } from "../../../libs/model/machine/ingresses.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import { flatten, idFor, type Node } from "./graph.js";

export type ResourceNode = Node<ProviderResource>;

/** What one provider's resources follow from. Each list holds only what names that provider. */
export type Holdings = Readonly<{
  owner: string;
  subnets: readonly Whole<Subnet>[];
  machines: readonly Whole<Machine>[];
  infrastructures: readonly Whole<ClusterInfrastructure>[];
}>;

export const TIERS = [["balancer"], ["volume", "profile"], ["network"]] as const;

function nodeFor(
  owner: string,
  draft: Parameters<typeof ProviderResource.fromPartial>[0] & { kind: string },
  identity: unknown,
  dependencies: ResourceNode[] = [],
): ResourceNode {
  const id = idFor("oakum", owner, draft.kind, identity, dependencies);
  return { kind: draft.kind, id, dependencies, description: ProviderResource.fromPartial({ ...draft, id }) };
}

/** Undefined for a subnet that the provider has by itself. */
export function networkNode(
  owner: string,
  { metadata, spec: { cidr, gateway, providerId } }: Whole<Subnet>,
): ResourceNode | undefined {
  return providerId
    ? undefined
    : nodeFor(owner, { kind: "network", name: metadata.name, network: { cidr, gateway } }, cidr);
}

export function profileNodes(owner: string, { spec }: Whole<Machine>): ResourceNode[] {
  return sortedEntries(spec.instanceProfiles)
    .filter(([, { config, devices }]) => Object.keys({ ...config, ...devices }).length > 0)
    .map(([name, profile]) => nodeFor(owner, { kind: "profile", name, profile }, [name, profile]));
}

/** By the machine's names for them. */
export function volumeNodes(owner: string, { metadata, spec, status }: Whole<Machine>): Map<string, ResourceNode> {
  const nodes = sortedEntries(spec.volumes).flatMap(([name, { size, pool, existing }]) => {
    const volume = { machineUid: metadata.uid, size, pool, zone: status.zone };
    const node = nodeFor(owner, { kind: "volume", name: `${metadata.name}/${name}`, volume }, [name, volume]);
    return existing ? [] : [[name, { ...node, id: entryOf(status.volumes, name)?.id ?? node.id }] as const];
  });
  return new Map(nodes);
}

export const hasResources = ({ spec }: Whole<Machine>): boolean =>
  Object.keys({ ...spec.volumes, ...spec.instanceProfiles }).length > 0;

export const balancerName = ({ metadata }: Whole<ClusterInfrastructure>, ingress: string): string =>
  `${metadata.name}/${ingress}`;

export function planResources({ owner, subnets, machines, infrastructures }: Holdings): ResourceNode[] {
  const networksWith = (address?: string): ResourceNode[] =>
    sortedByName(subnets).flatMap(
      (subnet) =>
        ((address === undefined || isInNetwork(subnet.spec.cidr, address)) && networkNode(owner, subnet)) || [],
    );
  const balancers = sortedByName(infrastructures).flatMap((infrastructure) =>
    infrastructure.spec.ingresses
      .filter(({ via }) => via === VIA_PROVIDER)
      .map((ingress) => {
        const { address, port, targetPort, healthCheckPath, healthCheckTls } = ingress;
        const members =
          infrastructure.status.ingresses
            .find(({ name }) => name === ingress.name)
            ?.members.map((member) => member.address) ?? [];
        const name = balancerName(infrastructure, ingress.name);
        const balancer = { address, port, targetPort, healthCheckPath, healthCheckTls, members };
        return nodeFor(owner, { kind: "balancer", name, balancer }, [name, address, port], networksWith(address));
      }),
  );
  const ofMachines = sortedByName(machines).flatMap((machine) => [
    ...profileNodes(owner, machine),
    ...volumeNodes(owner, machine).values(),
  ]);
  return [...networksWith(), ...ofMachines, ...balancers];
}

function detailOf({ dependencies, description: { network, volume, balancer } }: ResourceNode): string {
  const own =
    network?.cidr ??
    (volume && formatSize(volume.size)) ??
    (balancer && `port ${balancer.port} to ${balancer.targetPort}`);
  return [own, ...dependencies.map(({ kind, description }) => `needs ${kind} ${description.name}`)]
    .filter(Boolean)
    .join(", ");
}

function lineOf(action: string, node: ResourceNode, detail = detailOf(node)): Change {
  const { kind: area, id: target, description } = node;
  return Change.fromPartial({ action, kind: "ProviderResource", name: description.name, area, target, detail });
}

/** A balancer's members come and go with machines, which have lines of their own. */
function isAlike(a: ResourceNode, b: ResourceNode): boolean {
  const settled = ({ description }: ResourceNode): object => ({
    ...description,
    balancer: { ...description.balancer, members: [] },
  });
  return deepEqual(settled(a), settled(b));
}

/** In the order in which the executor would work. `volumes` are the provider's, of which those that hold data stay. */
export function diffResources(
  before: readonly ResourceNode[],
  after: readonly ResourceNode[],
  volumes: readonly VolumeRecord[] = [],
): Change[] {
  const had = flatten(before);
  const has = flatten(after);
  const used = new Map(volumes.filter(({ status }) => status.used).map((volume) => [volume.spec.id, volume]));
  function line(action: string, actionOnData: string, node: ResourceNode): Change {
    const volume = used.get(node.id);
    return volume
      ? lineOf(actionOnData, node, `Volume ${volume.metadata.name}, ${formatSize(volume.spec.size)}`)
      : lineOf(action, node);
  }
  const changes = [...has].flatMap(([id, [node]]) => {
    const old = had.get(id)?.[0];
    return node && !(old && isAlike(old, node)) ? line(old ? "update" : "create", "attach", node) : [];
  });
  const gone = [...had].flatMap(([id, [node]]) => (node && !has.has(id) ? node : []));
  const deletions = TIERS.flat().flatMap((kind) => gone.filter((node) => node.kind === kind));
  return [...changes, ...deletions.map((node) => line("delete", "keep", node))];
}
