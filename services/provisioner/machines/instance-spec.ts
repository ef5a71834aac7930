import {
  type AttachedVolume,
  type Image,
  InstanceSpec,
  type Machine,
  type Project,
  type Provider,
  type Subnet,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { sortedByName, sortedEntries } from "../../../libs/base/order.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { networkNode, profileNodes, type ResourceNode, volumeNodes } from "../graph/plan-resources.js";
import { requireKnownSpaces, spacesOf } from "../placement/spaces.js";

/** What a machine's instance depends on, besides the machine itself. */
export type InstanceContext = Readonly<{
  /** The installation's id. */
  installation: string;
  /** The tag on everything that is made for the instance. */
  owner: string;
  project: Whole<Project>;
  /** The machine's Provider. A container has none. */
  provider: Whole<Provider> | undefined;
  subnets: readonly Whole<Subnet>[];
}>;

/** Returns the provider's Subnets in each of the machine's spaces. A container uses its host's bridges instead. */
function subnetsOf({ spec }: Whole<Machine>, subnets: readonly Whole<Subnet>[]): Whole<Subnet>[] {
  requireKnownSpaces(spacesOf(spec), subnets);
  if (spec.container) return [];
  return spacesOf(spec).flatMap((space) => {
    const inSpace = subnets.filter((subnet) => subnet.spec.space === space && subnet.spec.provider === spec.provider);
    if (inSpace.length > 0) return sortedByName(inSpace);
    throw failedPrecondition("NO_SUBNET", `the space ${space} has no Subnet at Provider ${spec.provider}; declare one`);
  });
}

/** Returns the images that fit the machine, best first. */
function imagesOf({ spec }: Whole<Machine>, { provider, project }: InstanceContext): Partial<Image>[] {
  if (spec.container) return [{ source: spec.container.image, server: project.spec.instances?.imageServer ?? "" }];

  const images = provider?.spec.images ?? [];
  const architecture = spec.constraints?.architecture || "amd64";
  const fitting = images.filter(
    (image) => image.architecture === architecture && (spec.os === "" || image.os === spec.os),
  );
  if (images.length > 0 && fitting.length === 0) {
    const message = `Provider ${spec.provider} has no image of ${spec.os || "any system"} for ${architecture}; add one`;
    throw failedPrecondition("NO_IMAGE", message);
  }
  return fitting.sort((a, b) => a.priority - b.priority);
}

function tagsOf({ metadata }: Whole<Machine>, { installation, project }: InstanceContext): Record<string, string> {
  return {
    ...project.spec.instances?.tags,
    ...metadata.labels,
    "oakum/installation": installation,
    "oakum/project": metadata.project,
    "oakum/machine": metadata.name,
  };
}

function volumesToAttach({ spec, status }: Whole<Machine>, nodes: ReadonlyMap<string, ResourceNode>): AttachedVolume[] {
  const unattached = sortedEntries(spec.volumes).filter(
    ([name]) => entryOf(status.volumes, name)?.state !== "attached",
  );
  return unattached.map(([name, { existing, pool, path }]) => {
    const id = nodes.get(name)?.id ?? existing;
    return { name, pool, path, id, existing: existing !== "" };
  });
}

/**
 * Returns all that a provider needs to start an instance except its `boot`, and the resources that must exist first.
 */
export function planInstance(
  machine: Whole<Machine>,
  context: InstanceContext,
): Readonly<{ spec: InstanceSpec; needs: ResourceNode[] }> {
  const { metadata, spec, status } = machine;
  const { owner } = context;
  const subnets = subnetsOf(machine, context.subnets).map((subnet) => ({
    ...subnet.spec,
    node: networkNode(owner, subnet),
  }));
  const networks = subnets.flatMap(({ node }) => node ?? []);
  const profiles = profileNodes(owner, machine);
  const volumes = volumeNodes(owner, machine);
  // A volume that the machine has taken over is never made again, because it would come back empty.
  const newVolumes = [...volumes].filter(([name]) => !entryOf(status.volumes, name)).map(([, node]) => node);

  return {
    needs: [...networks, ...profiles, ...newVolumes],
    spec: InstanceSpec.fromPartial({
      installation: context.installation,
      machineUid: metadata.uid,
      name: metadata.name,
      project: metadata.project,
      zone: status.zone,
      constraints: spec.constraints,
      os: spec.os,
      placement: spec.placement,
      bindings: spec.bindings,
      images: imagesOf(machine, context),
      jobs: spec.roles.length > 0 ? spec.roles : ["host"],
      tags: tagsOf(machine, context),
      hostLabels: spec.hostSelector?.matchLabels,
      profiles: profiles.map(({ id }) => id),
      subnets: subnets.map(({ space, cidr, zones, providerId, node }) => ({
        space,
        cidr,
        zones,
        id: node?.id ?? providerId,
      })),
      volumes: volumesToAttach(machine, volumes),
    }),
  };
}
