// A "shape" describes a cluster in a few numbers. The random tests draw one, edit it, and compare the outcome with it.
import assert from "node:assert/strict";
import { isWithinSkew, minorOf } from "../../libs/model/kubernetes/versions.js";
import { CONTROL_PLANE, MACHINE } from "../support/test-cluster.js";

export const VERSIONS = ["1.30.0", "1.31.0", "1.32.0", "1.33.0", "1.34.0", "1.34.1", "1.35.0"];
const CHECK = { unhealthyConditions: [{ type: "Connected", status: "False", timeout: "5m" }] };

function workerGroupOf({ name, replicas, type, limits, deferUpgrade }, shape) {
  const [maxSurge, maxUnavailable] = limits;
  return {
    name,
    class: "w",
    replicas,
    strategy: { type, maxSurge, maxUnavailable },
    deferUpgrade: deferUpgrade && !shape.isPlain,
  };
}

/** Returns the specs of a shape's class and of its cluster. */
export function specsOf(shape) {
  const { isPlain, profiles } = shape;
  const bootstrap = isPlain ? undefined : { kubelet: { maxPods: shape.maxPods } };
  const machine = { ...MACHINE, constraints: { cores: shape.cores } };
  const workerClasses = {
    deployments: { name: "w", machine, bootstrap, profiles, healthCheck: CHECK },
    pools: { name: "w", machine, bootstrap, profiles },
  };
  const workers = {
    deployments: shape.groups.filter(({ isPool }) => !isPool).map((group) => workerGroupOf(group, shape)),
    pools: shape.groups.filter(({ isPool }) => isPool).map((group) => workerGroupOf(group, shape)),
  };
  const disruption = { maxUnavailable: shape.budget };
  if (isPlain)
    return [
      { provisioner: "plain", workers: workerClasses },
      { disruption, workers },
    ];

  const classSpec = {
    provisioner: "kubeadm",
    versions: VERSIONS,
    workers: workerClasses,
    controlPlane: { machine, bootstrap, profiles, healthCheck: CHECK, strategy: { type: shape.type } },
  };
  const clusterSpec = {
    disruption,
    workers,
    version: VERSIONS[shape.version],
    upgradeConcurrency: shape.concurrency,
    controlPlane: { replicas: shape.controlPlane },
  };
  return [classSpec, clusterSpec];
}

/** Returns all groups of a shape, with the control plane first if there is one. */
export function groupsOf(shape) {
  const controlPlane = { name: CONTROL_PLANE, replicas: shape.controlPlane, type: shape.type };
  return shape.isPlain ? shape.groups : [controlPlane, ...shape.groups];
}

/**
 * Returns the shape after one edit. `amount` is any whole number, from which the group and the new value are derived.
 */
export function editedShape(shape, { what, amount }) {
  const next = structuredClone(shape);
  const group = next.groups[amount % next.groups.length];
  if (what === "upgrade") next.version = Math.min(VERSIONS.length - 1, next.version + 1 + (amount % 5));
  if (what === "controlPlane") next.controlPlane = [1, 3, 5][amount % 3];
  if (what === "resize") next.cores++;
  if (what === "settings") next.maxPods = 100 + (amount % 3);
  if (what === "scale" && group) group.replicas = amount % 5;
  if (what === "defer" && group) group.deferUpgrade = !group.deferUpgrade;
  if (what === "drop") next.groups = next.groups.filter((other) => other !== group);
  return next;
}

export function checkQuorumAndSkew(kubernetes) {
  const { nodes, members, version } = kubernetes.contents;
  const servers = members.flatMap(({ name }) => nodes[name]?.apiServer ?? []);
  assert.ok(version === "" || kubernetes.hasQuorum, "quorum: etcd has lost it");
  assert.ok(
    servers.every((a) => servers.every((b) => Math.abs(minorOf(a) - minorOf(b)) <= 1)),
    "skew: of API servers",
  );
  const workers = Object.values(nodes).filter(({ apiServer }) => !apiServer);
  for (const { kubelet } of workers) {
    assert.ok(
      servers.every((server) => isWithinSkew(kubelet, server)),
      "skew: of a kubelet",
    );
  }
}

/** Asserts that the machines, the Nodes and the members of etcd are exactly those that the shape asks for. */
export function checkOutcome(shape, machines, kubernetes) {
  const wanted = groupsOf(shape);
  const describe = ({ metadata, spec, status }) =>
    `${metadata.labels["oakum/group"]} ${spec.constraints.cores} ${status.version} ${spec.bootstrap?.kubelet.maxPods ?? ""}`;
  const version = shape.isPlain ? " " : `${VERSIONS[shape.version]} ${shape.maxPods}`;
  assert.deepEqual(
    machines.map(describe).sort(),
    wanted.flatMap(({ name, replicas }) => Array(replicas).fill(`${name} ${shape.cores} ${version}`)).sort(),
  );
  if (shape.isPlain) return;
  const { nodes, members } = kubernetes.contents;
  assert.deepEqual(Object.keys(nodes).sort(), machines.map(({ metadata }) => metadata.name).sort());
  assert.equal(members.length, shape.controlPlane);
}
