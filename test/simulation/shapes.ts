// A cluster as a few numbers, the edits that are made to it, and what must hold of it.
import assert from "node:assert/strict";
import { isWithinSkew, minorOf } from "../../libs/model/kubernetes/versions.js";
import { MACHINE } from "../support/world.js";

export const CP = "control-plane";
export const VERSIONS = ["1.30.0", "1.31.0", "1.32.0", "1.33.0", "1.34.0", "1.34.1", "1.35.0"];
const CHECK = { unhealthyConditions: [{ type: "Connected", status: "False", timeout: "5m" }] };

export function manifestsOf({
  isPlain,
  controlPlane,
  type,
  budget,
  concurrency,
  groups,
  cores,
  version,
  maxPods,
  profiles,
}) {
  const bootstrap = isPlain ? undefined : { kubelet: { maxPods } };
  const machine = { ...MACHINE, constraints: { cores } };
  const listed = (isPool) =>
    groups.flatMap(({ name, replicas, type, limits: [maxSurge, maxUnavailable], deferUpgrade, ...group }) =>
      group.isPool === isPool
        ? {
            name,
            class: "w",
            replicas,
            strategy: { type, maxSurge, maxUnavailable },
            deferUpgrade: deferUpgrade && !isPlain,
          }
        : [],
    );
  const workers = {
    deployments: { name: "w", machine, bootstrap, profiles, healthCheck: CHECK },
    pools: { name: "w", machine, bootstrap, profiles },
  };
  const common = {
    disruption: { maxUnavailable: budget },
    workers: { deployments: listed(false), pools: listed(true) },
  };
  if (isPlain) return [{ provisioner: "plain", workers }, common];
  return [
    {
      provisioner: "kubeadm",
      versions: VERSIONS,
      workers,
      controlPlane: { machine, bootstrap, profiles, healthCheck: CHECK, strategy: { type } },
    },
    {
      ...common,
      version: VERSIONS[version],
      upgradeConcurrency: concurrency,
      controlPlane: { replicas: controlPlane },
    },
  ];
}

export function edited(shape, { what, amount }) {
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
  for (const { kubelet, apiServer } of Object.values(nodes))
    assert.ok(apiServer || servers.every((server) => isWithinSkew(kubelet, server)), "skew: of a kubelet");
}

export function checkOutcome(shape, machines, kubernetes) {
  const wanted = [...(shape.isPlain ? [] : [{ name: CP, replicas: shape.controlPlane }]), ...shape.groups];
  const describe = ({ metadata, spec, status }) =>
    `${metadata.labels["oakum/group"]} ${spec.constraints.cores} ${status.version} ${spec.bootstrap?.kubelet.maxPods ?? ""}`;
  const version = shape.isPlain ? " " : `${VERSIONS[shape.version]} ${shape.maxPods}`;
  assert.deepEqual(
    machines.map(describe).sort(),
    wanted.flatMap(({ name, replicas }) => Array(replicas).fill(`${name} ${shape.cores} ${version}`)).sort(),
  );
  if (shape.isPlain) return;
  const { nodes, members } = kubernetes.contents;
  assert.deepEqual(
    [Object.keys(nodes).sort(), members.length],
    [machines.map(({ metadata }) => metadata.name).sort(), shape.controlPlane],
  );
}
