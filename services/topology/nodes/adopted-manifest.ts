// Describes a running kubeadm cluster as a ClusterClass and a Cluster, for `oakum cluster adopt`.

import { deepEqual } from "fast-equals";
import type { ApiEndpoint } from "../../../libs/api/index.js";
import { Bootstrap, type ClusterView, Component, type Host, type MachineClass } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { parseDurationMs, toDuration } from "../../../libs/api/units.js";
import { formatAddress, parseAddress } from "../../../libs/base/address.js";
import { isInNetwork } from "../../../libs/base/networks.js";
import { groupBy } from "../../../libs/base/order.js";
import type { ClusterDescription, StoredComponent } from "../../../libs/model/kubernetes/description.js";
import { DEFAULT_API_PORT, NODE_BALANCER, VIA_EXTERNAL, VIA_NODES } from "../../../libs/model/kubernetes/endpoint.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { yamlText } from "../../../libs/model/manifest/yaml-text.js";
import type { KubeletSettings } from "./hand-edits.js";

export type FoundCluster = ClusterDescription &
  Readonly<{ view: ClusterView; hosts: readonly Whole<Host>[]; kubelet?: KubeletSettings }>;

const A_YEAR_MS = 365 * 86_400_000;

function componentOf(
  { extraArgs = [], certSANs, ...rest }: StoredComponent = {},
  losses: string[],
): Component | undefined {
  const pairs = Array.isArray(extraArgs)
    ? extraArgs.map(({ name, value }) => [name, value])
    : Object.entries(extraArgs);
  for (const [name, all] of groupBy(pairs, ([name]) => name ?? ""))
    if (all.length > 1)
      losses.push(`in kubeadm-config: --${name} is given ${all.length} times, and a class holds only the last`);
  const component = Component.fromPartial({ ...rest, extraArgs: Object.fromEntries(pairs), certSans: certSANs });
  return deepEqual(component, Component.create()) ? undefined : component;
}

function bootstrapOf({ config, kubelet }: FoundCluster, losses: string[]): Bootstrap | undefined {
  const validityMs = parseDurationMs(config.certificateValidityPeriod ?? "") ?? A_YEAR_MS;
  const bootstrap = Bootstrap.fromPartial({
    imageRepository: config.imageRepository === "registry.k8s.io" ? "" : config.imageRepository,
    featureGates: config.featureGates,
    certificateValidity: validityMs === A_YEAR_MS ? undefined : toDuration(validityMs),
    apiServer: componentOf(config.apiServer, losses),
    controllerManager: componentOf(config.controllerManager, losses),
    scheduler: componentOf(config.scheduler, losses),
    etcd: componentOf(config.etcd?.local, losses),
    dns: componentOf(config.dns, losses),
    kubelet: kubelet?.controlPlane,
  });
  return deepEqual(bootstrap, Bootstrap.create()) ? undefined : bootstrap;
}

/**
 * Returns the address by which a node is known in its cluster. For a member of etcd, that is the one in its peer URL.
 */
function currentAddressOf({ metadata, status }: Whole<Host>, view: ClusterView): string {
  const peerUrl = view.members.find(({ name }) => name === metadata.name)?.peerUrl;
  if (peerUrl) return parseAddress(peerUrl.replace("https://", "")).host;
  const node = view.nodes.find(({ name }) => name === metadata.name);
  // A kubelet with no default route and no --node-ip reports no address.
  return node?.addresses[0] ?? status.facts?.addresses[0] ?? "";
}

/** A cluster that oakum has released may still run a balancer on each node, which must not be removed. */
function endpointOf({ config, ownServer }: FoundCluster): Partial<ApiEndpoint> {
  const own = ownServer.replace("https://", "");
  const endpoint = config.controlPlaneEndpoint || own;
  if (endpoint === formatAddress(NODE_BALANCER)) return { port: parseAddress(own).port, via: VIA_NODES };
  const hasPort = /:\d+$/.test(endpoint);
  const { host: address, port } = parseAddress(hasPort ? endpoint : `${endpoint}:${DEFAULT_API_PORT}`);
  return { address, port, via: VIA_EXTERNAL };
}

/**
 * Chooses `network.nodes` so that every node keeps its current address. It prefers the hosts' whole networks, and lists
 * single addresses if those networks would make any host choose another address.
 */
function nodeNetworks({ view, hosts }: FoundCluster): string[] {
  const nodes = hosts.map((host) => {
    const { facts } = host.status;
    const address = currentAddressOf(host, view);
    const network = facts?.networks.find((each) => isInNetwork(each, address));
    return { address, network, own: facts?.addresses ?? [] };
  });
  const networks = [...new Set(nodes.flatMap(({ network }) => network ?? []))];
  const addressChosenFrom = (own: readonly string[]): string | undefined =>
    networks.flatMap((range) => own.filter((each) => isInNetwork(range, each)))[0];
  const fits = nodes.every(({ address, own }) => addressChosenFrom(own) === address);
  return fits ? networks : nodes.map(({ address }) => `${address}/${address.includes(":") ? 128 : 32}`);
}

/**
 * Returns the manifest's text. Everything that could restart a pod or close a port starts out as `unmanaged`. Settings
 * that a class cannot express are added to `losses`.
 */
export function adoptedManifest(
  { project, name }: Readonly<{ project: string; name: string }>,
  machine: Partial<MachineClass>,
  found: FoundCluster,
  losses: string[],
): string {
  const { config, view, hosts, hasKubeProxy } = found;
  const nodes = hosts.flatMap(({ status }) => status.kubernetes ?? []);
  const workers = groupBy(
    nodes.filter(({ controlPlane }) => !controlPlane),
    ({ versions }) => versions?.kubelet ?? "",
  );
  // Workers are grouped by version, so that adoption upgrades none of them.
  const deployments = [...workers].map(([version, members]) => {
    const group = { name: "workers", class: "worker", replicas: members.length };
    return version === view.version ? group : { ...group, name: `workers-${version.replaceAll(".", "-")}`, version };
  });

  const list = (text = ""): string[] => text.split(",").filter(Boolean);
  const metadata = { name, project: project === "default" ? "" : project };
  const kubelet = found.kubelet?.workers ?? {};
  const ofWorkers = Object.keys(kubelet).length > 0 ? { kubelet } : undefined;
  const classSpec = {
    provisioner: "kubeadm",
    infrastructure: { unmanaged: ["certificates", "containerRuntime", "firewall", "repository"] },
    controlPlane: { machine, bootstrap: bootstrapOf(found, losses) },
    workers: { deployments: [{ name: "worker", machine, bootstrap: ofWorkers }] },
  };
  const spec = {
    class: name,
    classRevision: "latest",
    version: view.version,
    adopt: nodes[0]?.caHash,
    // Someone who deletes an adopted cluster may only mean to undo the adoption, and must not lose the nodes.
    deletionProtection: true,
    endpoint: endpointOf(found),
    network: {
      pods: list(config.networking?.podSubnet),
      services: list(config.networking?.serviceSubnet),
      serviceDomain: config.networking?.dnsDomain,
      nodes: nodeNetworks(found),
      podNetwork: "own",
      kubeProxy: hasKubeProxy ? undefined : false,
    },
    controlPlane: { replicas: view.members.length },
    workers: deployments.length > 0 ? { deployments } : undefined,
  };
  const printed = [
    printResource({ kind: kinds.clusterClass, resource: kinds.clusterClass.complete({ metadata, spec: classSpec }) }),
    printResource({ kind: kinds.cluster, resource: kinds.cluster.complete({ metadata, spec }) }),
  ];
  return printed.map(({ status: _, ...declared }) => yamlText(declared)).join("---\n");
}
