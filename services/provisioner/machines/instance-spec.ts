import {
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

export type Surroundings = Readonly<{
  installation: string;
  owner: string;
  project: Whole<Project>;
  /** Undefined for a container. */
  provider: Whole<Provider> | undefined;
  subnets: readonly Whole<Subnet>[];
}>;

function subnetsOf({ spec }: Whole<Machine>, subnets: readonly Whole<Subnet>[]): Whole<Subnet>[] {
  requireKnownSpaces(spacesOf(spec), subnets);
  return (spec.container ? [] : spacesOf(spec)).flatMap((space) => {
    const own = subnets.filter((subnet) => subnet.spec.space === space && subnet.spec.provider === spec.provider);
    if (own.length === 0)
      throw failedPrecondition(
        "NO_SUBNET",
        `the space ${space} has no Subnet at Provider ${spec.provider}; declare one`,
      );
    return sortedByName(own);
  });
}

function imagesOf({ spec }: Whole<Machine>, { provider, project }: Surroundings): Partial<Image>[] {
  if (spec.container) return [{ source: spec.container.image, server: project.spec.instances?.imageServer ?? "" }];
  const all = provider?.spec.images ?? [];
  const architecture = spec.constraints?.architecture || "amd64";
  const fitting = all.filter(
    (image) => image.architecture === architecture && (spec.os === "" || image.os === spec.os),
  );
  if (all.length > 0 && fitting.length === 0)
    throw failedPrecondition(
      "NO_IMAGE",
      `Provider ${spec.provider} has no image of ${spec.os || "any system"} for ${architecture}; add one`,
    );
  return fitting.sort((a, b) => a.priority - b.priority);
}

/** All of a start but its `boot`, and the resources that must exist before it. */
export function planInstance(
  machine: Whole<Machine>,
  surroundings: Surroundings,
): Readonly<{ spec: InstanceSpec; needs: ResourceNode[] }> {
  const { installation, owner, project } = surroundings;
  const { metadata, spec, status } = machine;
  const subnets = subnetsOf(machine, surroundings.subnets).map((subnet) => ({
    ...subnet.spec,
    node: networkNode(owner, subnet),
  }));
  const profiles = profileNodes(owner, machine);
  const volumes = volumeNodes(owner, machine);
  const own = { "oakum/installation": installation, "oakum/project": metadata.project, "oakum/machine": metadata.name };
  // One that it has taken over is never made again, as it would come back empty.
  const newVolumes = [...volumes].flatMap(([name, node]) => (entryOf(status.volumes, name) ? [] : [node]));
  return {
    needs: [...subnets.flatMap(({ node }) => node ?? []), ...profiles, ...newVolumes],
    spec: InstanceSpec.fromPartial({
      installation,
      machineUid: metadata.uid,
      name: metadata.name,
      project: metadata.project,
      zone: status.zone,
      constraints: spec.constraints,
      os: spec.os,
      placement: spec.placement,
      bindings: spec.bindings,
      images: imagesOf(machine, surroundings),
      jobs: spec.roles.length > 0 ? spec.roles : ["host"],
      tags: { ...project.spec.instances?.tags, ...metadata.labels, ...own },
      hostLabels: spec.hostSelector?.matchLabels,
      profiles: profiles.map(({ id }) => id),
      subnets: subnets.map(({ space, cidr, zones, providerId, node }) => ({
        space,
        cidr,
        zones,
        id: node?.id ?? providerId,
      })),
      volumes: sortedEntries(spec.volumes)
        .filter(([name]) => entryOf(status.volumes, name)?.state !== "attached")
        .map(([name, { existing, pool, path }]) => ({
          name,
          pool,
          path,
          id: volumes.get(name)?.id ?? existing,
          existing: existing !== "",
        })),
    }),
  };
}
