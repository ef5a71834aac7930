import {
  BalancerDescription,
  type ClusterInfrastructure,
  type Ingress,
  type IngressMachine,
  type Machine,
  ProviderResource,
  type Subnet,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { isInNetwork } from "../../../libs/base/networks.js";
import { sortedByName, sortedEntries } from "../../../libs/base/order.js";
import { DEFAULT_API_PORT, hasProviderBalancer } from "../../../libs/model/kubernetes/endpoint.js";
import { VIA_PROVIDER } from "../../../libs/model/machine/ingresses.js";
import { type GraphNode, idFor } from "./graph.js";

export type ResourceNode = GraphNode<ProviderResource>;

/** What one Provider's resources follow from. Each list holds only what names that Provider. */
export type ResourceInputs = Readonly<{
  owner: string;
  subnets: readonly Whole<Subnet>[];
  machines: readonly Whole<Machine>[];
  infrastructures: readonly Whole<ClusterInfrastructure>[];
}>;

/** The kinds of resource in the order of their deletion. */
export const TIERS = [["balancer"], ["volume", "profile"], ["network"]] as const;

type ResourceDraft = Partial<ProviderResource> & Readonly<{ kind: string }>;

/** `identity` is what cannot be changed in place. A change of it gives the resource a new id, and so replaces it. */
function nodeFor(
  owner: string,
  draft: ResourceDraft,
  identity: unknown,
  dependencies: ResourceNode[] = [],
): ResourceNode {
  const id = idFor("oakum", owner, draft.kind, identity, dependencies);
  return { kind: draft.kind, id, dependencies, description: ProviderResource.fromPartial({ ...draft, id }) };
}

/** Returns the network that oakum makes for a Subnet, or undefined if the Subnet names one that the provider has. */
export function networkNode(owner: string, { metadata, spec }: Whole<Subnet>): ResourceNode | undefined {
  if (spec.providerId) return undefined;
  const { cidr, gateway } = spec;
  return nodeFor(owner, { kind: "network", name: metadata.name, network: { cidr, gateway } }, cidr);
}

/** Returns a machine's instance profiles, except those that set nothing. */
export function profileNodes(owner: string, { spec }: Whole<Machine>): ResourceNode[] {
  return sortedEntries(spec.instanceProfiles)
    .filter(([, { config, devices }]) => Object.keys(config).length > 0 || Object.keys(devices).length > 0)
    .map(([name, profile]) => nodeFor(owner, { kind: "profile", name, profile }, [name, profile]));
}

/** Returns the volumes that oakum makes for a machine, by the machine's names for them. */
export function volumeNodes(owner: string, { metadata, spec, status }: Whole<Machine>): Map<string, ResourceNode> {
  const nodes = new Map<string, ResourceNode>();
  for (const [name, { size, pool, existing }] of sortedEntries(spec.volumes)) {
    if (existing) continue;
    const volume = { machineUid: metadata.uid, size, pool, zone: status.zone };
    const node = nodeFor(owner, { kind: "volume", name: `${metadata.name}/${name}`, volume }, [name, volume]);
    // A volume that the machine has taken over from another keeps its id.
    nodes.set(name, { ...node, id: entryOf(status.volumes, name)?.id ?? node.id });
  }
  return nodes;
}

/** Whether a machine needs anything at its provider besides its instance. */
export function hasResources({ spec }: Whole<Machine>): boolean {
  return Object.keys(spec.volumes).length > 0 || Object.keys(spec.instanceProfiles).length > 0;
}

export function balancerName({ metadata }: Whole<ClusterInfrastructure>, ingressName: string): string {
  return `${metadata.name}/${ingressName}`;
}

function networkNodes(owner: string, subnets: readonly Whole<Subnet>[]): ResourceNode[] {
  return sortedByName(subnets).flatMap((subnet) => networkNode(owner, subnet) ?? []);
}

/** No ingress can have this name, because of its dot. */
export const API_BALANCER = "kubernetes.api";

/** A balancer depends on the network that its address is in. */
function balancerNode({ owner, subnets }: ResourceInputs, name: string, balancer: BalancerDescription): ResourceNode {
  const { address, port } = balancer;
  const subnetsOfAddress = subnets.filter(({ spec }) => isInNetwork(spec.cidr, address));
  return nodeFor(
    owner,
    { kind: "balancer", name, balancer },
    [name, address, port],
    networkNodes(owner, subnetsOfAddress),
  );
}

function addressesOf(members: readonly IngressMachine[] = []): string[] {
  return members.map(({ address }) => address);
}

function ingressBalancer({ status }: Whole<ClusterInfrastructure>, ingress: Ingress): BalancerDescription {
  const { address, port, targetPort, healthCheckPath, healthCheckTls } = ingress;
  const members = addressesOf(status.ingresses.find(({ name }) => name === ingress.name)?.members);
  return BalancerDescription.fromPartial({ address, port, targetPort, healthCheckPath, healthCheckTls, members });
}

/** The address is the declared one, since the one that the provider has chosen would give the balancer a new id. */
function apiBalancer({ spec, status }: Whole<ClusterInfrastructure>): BalancerDescription {
  return BalancerDescription.fromPartial({
    address: spec.endpoint?.address,
    port: spec.endpoint?.port,
    targetPort: DEFAULT_API_PORT,
    healthCheckPath: "/readyz",
    healthCheckTls: true,
    members: addressesOf(status.apiBalancer?.members),
  });
}

function balancerNodes(inputs: ResourceInputs, infrastructure: Whole<ClusterInfrastructure>): ResourceNode[] {
  const nodeOf = (name: string, balancer: BalancerDescription): ResourceNode =>
    balancerNode(inputs, balancerName(infrastructure, name), balancer);
  const ofIngresses = infrastructure.spec.ingresses
    .filter(({ via }) => via === VIA_PROVIDER)
    .map((ingress) => nodeOf(ingress.name, ingressBalancer(infrastructure, ingress)));
  if (!hasProviderBalancer(infrastructure)) return ofIngresses;
  return [nodeOf(API_BALANCER, apiBalancer(infrastructure)), ...ofIngresses];
}

/** Returns every resource that a Provider should have. */
export function planResources(inputs: ResourceInputs): ResourceNode[] {
  const { owner, subnets, machines, infrastructures } = inputs;
  const profilesAndVolumes = sortedByName(machines).flatMap((machine) => [
    ...profileNodes(owner, machine),
    ...volumeNodes(owner, machine).values(),
  ]);
  const balancers = sortedByName(infrastructures).flatMap((infrastructure) => balancerNodes(inputs, infrastructure));
  return [...networkNodes(owner, subnets), ...profilesAndVolumes, ...balancers];
}
