// Converts a Cluster's topology.
import { CONTROL_PLANE } from "../../libs/api/labels.js";
import type { GroupList } from "../../libs/model/cluster/blueprint.js";
import { type ConvertedClass, WORKER_LISTS } from "./cluster-class.js";
import type { CapiDocument } from "./documents.js";
import { type Carried, carry, compact, type DraftFields, essential } from "./draft.js";
import { endpointOf } from "./endpoint.js";
import { metadataOf, nodeLabelsOf, settingsOf } from "./groups.js";
import type { InputNode } from "./input-node.js";
import { Namer } from "./names.js";
import { valuesOf } from "./variables.js";

const MAX_CONTROL_PLANE = 9;

function annotation(owner: InputNode, name: string): InputNode {
  return owner.descend(["metadata", "annotations", `topology.cluster.x-k8s.io/${name}`]);
}

/** An annotation counts if it is present, even with no value. */
function hasAnnotation(owner: InputNode, name: string): boolean {
  const part = annotation(owner, name);
  part.take();
  const annotations = owner.at("metadata.annotations").entries();
  return annotations.some(([, each]) => each === part);
}

function versionOf(part: InputNode): Carried {
  const version = part.text() ?? "";
  const upstream = version.replace(/^(v?\d+\.\d+\.\d+)(\+.*|-(eks|gke)\b.*)$/, "$1");
  if (upstream !== version) part.addNote("changed", `is now ${upstream}, as oakum installs Kubernetes' own releases`);
  return essential(part, upstream);
}

function controlPlaneSize(part: InputNode): Carried | undefined {
  const wanted = Number(part.text());
  if (!Number.isInteger(wanted) || wanted < 0) return carry(part);
  const size = Math.min(wanted % 2 === 0 ? wanted + 1 : wanted, MAX_CONTROL_PLANE);
  if (size !== wanted) {
    part.addNote("changed", `is now ${size}, as a control plane has an odd size of up to ${MAX_CONTROL_PLANE}`);
  }
  return carry(part, size);
}

function commonFields(group: InputNode): DraftFields {
  for (const label of Object.values(nodeLabelsOf(group.at("metadata"))) as Carried[]) {
    label.from.addNote("changed", "no longer reaches the Nodes; for that, add it to bootstrap.nodeLabels in the class");
  }
  return {
    variables: valuesOf(group.at("variables.overrides")),
    metadata: metadataOf(group.at("metadata")),
    ...settingsOf(group),
  };
}

function workersOf(topology: InputNode, { groups }: ConvertedClass): DraftFields {
  const deployments = topology.at(WORKER_LISTS.deployments).items();
  const pools = topology.at(WORKER_LISTS.pools).items();
  const wanted = [...deployments, ...pools].map((group) => group.at("name").text());
  const namer = new Namer(wanted, [CONTROL_PLANE]);
  function convert(group: InputNode, list: GroupList): Carried | undefined {
    const className = group.at("class").text();
    return carry(group, {
      name: namer.name(group.at("name")),
      class: groups.find((each) => each.list === list && each.oldName === className)?.name ?? className,
      replicas: carry(group.at("replicas")),
      deferUpgrade: hasAnnotation(group, "defer-upgrade"),
      holdUpgradeSequence: hasAnnotation(group, "hold-upgrade-sequence"),
      ...commonFields(group),
    });
  }
  return {
    deployments: deployments.map((group) => convert(group, "deployments")),
    pools: pools.map((group) => convert(group, "pools")),
  };
}

function networkOf(network: InputNode): Carried | undefined {
  const ranges = (name: string): unknown[] => {
    const blocks = network.at(`${name}.cidrBlocks`);
    return blocks.isList ? blocks.items().map((block) => carry(block)) : [carry(blocks)];
  };
  const serviceDomain = carry(network.at("serviceDomain"));
  return carry(network, compact({ pods: ranges("pods"), services: ranges("services"), serviceDomain }));
}

/** Returns the cluster's spec. `className` is the name of its class after the import. */
export function convertCluster({ root }: CapiDocument, clusterClass: ConvertedClass, className: string): DraftFields {
  const spec = root.at("spec");
  const topology = spec.at("topology");
  const controlPlane = topology.at("controlPlane");
  return {
    class: className,
    version: versionOf(topology.at("version")),
    variables: valuesOf(topology.at("variables")),
    paused: carry(spec.at("paused")),
    upgradeConcurrency: carry(annotation(root, "upgrade-concurrency")),
    endpoint: endpointOf(spec, clusterClass),
    network: networkOf(spec.at("clusterNetwork")),
    controlPlane: { replicas: controlPlaneSize(controlPlane.at("replicas")), ...commonFields(controlPlane) },
    workers: workersOf(topology, clusterClass),
  };
}
