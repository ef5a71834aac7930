// What one plan of a cluster costs for each machine. The peer of a large cluster is a small one in the same state.
import { randomUUID } from "node:crypto";
import { CONNECTED, conditionFalse, withConditions } from "../../libs/api/conditions.js";
import { groupOf } from "../../libs/api/labels.js";
import { planCluster } from "../../services/topology/cluster/planner/plan-cluster.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const SMALL = 100;
const LARGE = 5_000;
const MACHINES_PLANNED = 100_000;
const HEALTH_CHECK = { unhealthyConditions: [{ type: CONNECTED, status: "False", timeout: "5m" }] };

/** A settled cluster with one worker. */
async function settledCluster() {
  const sim = new TestCluster();
  const worker = { name: "worker", machine: MACHINE, healthCheck: HEALTH_CHECK, strategy: { type: "InPlace" } };
  const classSpec = { provisioner: "kubeadm", controlPlane: { machine: MACHINE }, workers: { deployments: [worker] } };
  const workers = { deployments: [{ name: "web", class: "worker", replicas: 1 }] };
  await sim.apply(classSpec, { version: "1.33.1", controlPlane: { replicas: 3 }, workers });
  sim.settle();
  return sim;
}

const isWorker = (resource) => groupOf(resource) === "web";

/** The snapshot with copies of its worker, each of which `change` may alter. */
function withWorkers(sim, amount, change) {
  const snapshot = sim.snapshotOf("c");
  const groups = snapshot.groups.map(({ kind, resource }) => ({ kind, resource: structuredClone(resource) }));
  const { cluster, machines, hosts, membership } = structuredClone({
    cluster: snapshot.cluster,
    machines: snapshot.machines,
    hosts: snapshot.hosts,
    membership: snapshot.membership,
  });
  cluster.spec.workers.deployments[0].replicas = amount;
  groups.find(({ resource }) => isWorker(resource)).resource.spec.replicas = amount;

  const original = { machine: machines.find(isWorker), host: hosts.find(isWorker) };
  const views = hosts.flatMap(({ status }) => status.kubernetes.cluster ?? []);
  const node = views[0].nodes.find(({ name }) => name === original.machine.metadata.name);
  for (let number = 1; number < amount; number++) {
    const { machine, host } = structuredClone(original);
    const name = `c-web-${number}`;
    const uid = randomUUID();
    Object.assign(machine.metadata, { name, uid });
    Object.assign(host.metadata, { name, owner: { ...host.metadata.owner, name, uid } });
    change({ machine, host, number });
    machines.push(machine);
    hosts.push(host);
    membership.spec.members.push({ name, node: { machineUid: uid, addresses: [`2001:db8:2::${number}`] } });
    for (const view of views) view.nodes.push({ ...node, name });
  }
  return { ...snapshot, cluster, groups, machines, hosts, membership };
}

const STATES = {
  settled() {},
  "every worker has new settings"({ machine }) {
    machine.spec.bootstrap = { ...machine.spec.bootstrap, kubelet: { maxPods: 50 } };
  },
  "two of three workers are silent"({ host, number }) {
    const silent = { [CONNECTED]: conditionFalse("AgentSilent", "") };
    if (number % 3 > 0) host.status.conditions = withConditions(host.status.conditions, silent, new Date(0));
  },
  "every worker has been deleted"({ machine }) {
    machine.metadata.deletingSince = new Date(0);
  },
};

function microsecondsPerMachine(sim, amount, change) {
  const snapshot = withWorkers(sim, amount, change);
  const plan = () => planCluster(snapshot, { nowMs: sim.nowMs, newUid: randomUUID });
  const times = Array.from({ length: MACHINES_PLANNED / amount }, () => {
    const startedAtMs = performance.now();
    plan();
    return performance.now() - startedAtMs;
  });
  const medianMs = times.sort((a, b) => a - b)[times.length / 2];
  return (medianMs * 1_000) / amount;
}

export async function plannerBench() {
  const sim = await settledCluster();
  return Object.entries(STATES).map(([state, change]) => {
    const small = microsecondsPerMachine(sim, SMALL, change);
    return {
      name: `a plan for ${LARGE} workers: ${state}`,
      value: microsecondsPerMachine(sim, LARGE, change),
      unit: "µs a worker",
      peer: `${small.toPrecision(3)} µs with ${SMALL} workers`,
    };
  });
}
