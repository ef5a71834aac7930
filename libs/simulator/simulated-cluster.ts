import {
  type ClusterView,
  ConditionStatus,
  NodeAction,
  type NodeOperation,
  RestorePhase,
  type SnapshotTask,
} from "../api/index.js";
import { CONTROL_PLANE, entryOf } from "../api/labels.js";
import { sortedEntries } from "../base/order.js";
import { hasQuorum } from "../model/kubernetes/quorum.js";
import { compareVersions, isWithinSkew, minorOf } from "../model/kubernetes/versions.js";

type Node = {
  kubelet: string;
  /** The version of a control-plane node's components. */
  apiServer?: string | undefined;
  /** Whether its kubelet is started with `--pod-infra-container-image`. */
  hasPauseFlag?: boolean;
  /** As its kubelet names it. Only a node that stands for a real one has it. */
  runtime?: string;
  cordoned: boolean;
  up: boolean;
  sinceMs: number;
};
type Member = { name: string; peerUrl: string; learner: boolean };

/** `version` is kubeadm's configuration, and is empty until the first init. */
export type ClusterContents = { version: string; nodes: Record<string, Node>; members: Member[]; invited: string[] };

/** The host that carries out an operation, and the packages that it has. */
export type Runner = Readonly<{ name: string; kubeadm: string; kubelet: string }>;

const OF_THE_HOST_ALONE: NodeAction[] = [
  NodeAction.CHECK,
  NodeAction.PULL_IMAGES,
  NodeAction.RECONFIGURE,
  NodeAction.RENEW,
  NodeAction.RESET,
  NodeAction.RELEASE,
];

/** Earlier kubeadms write that flag, the upgrade of this minor alone removes it, and kubelets from here on refuse it. */
const PAUSE_FLAG_GOES = minorOf("1.35.0");

export const emptyCluster = (): ClusterContents => ({ version: "", nodes: {}, members: [], invited: [] });

function require(condition: unknown, refusal: string): asserts condition {
  if (!condition) throw new Error(refusal);
}

/** Kubernetes as far as oakum's operations meet it. It refuses what kubeadm and etcd would. */
export class SimulatedCluster {
  readonly contents: ClusterContents;

  constructor(contents: ClusterContents = emptyCluster()) {
    this.contents = contents;
  }

  has(name: string): boolean {
    return entryOf(this.contents.nodes, name) !== undefined;
  }

  get hasQuorum(): boolean {
    return hasQuorum(this.#voters());
  }

  /** Undefined unless that host's API server answers. */
  viewFrom(name: string): Omit<ClusterView, "since"> | undefined {
    const { version, nodes, members } = this.contents;
    if (!this.#serves(name)) return undefined;
    return {
      version,
      unavailableAddons: [],
      servingRequests: [],
      members: members.map((member) => ({ ...member, healthy: this.#isHealthy(member) })),
      nodes: sortedEntries(nodes).map(([name, { kubelet, apiServer, hasPauseFlag, runtime = "", up, sinceMs }]) => {
        // A control-plane kubelet talks to the API server beside it.
        const fits = apiServer ? isWithinSkew(kubelet, apiServer) : this.#fits(kubelet);
        const starts = !hasPauseFlag || minorOf(kubelet) < PAUSE_FLAG_GOES;
        const status = !up || !starts ? ConditionStatus.UNKNOWN : fits ? ConditionStatus.TRUE : ConditionStatus.FALSE;
        return {
          name,
          version: kubelet,
          runtime,
          addresses: [],
          podNetworks: [],
          conditions: [{ type: "Ready", status, reason: "", message: "", since: new Date(sinceMs) }],
        };
      }),
    };
  }

  /** What a host does on its own: going down, coming back, restarting its kubelet. Returns whether anything has changed. */
  note(name: string, change: Partial<Pick<Node, "up" | "kubelet">>, nowMs: number): boolean {
    const node = entryOf(this.contents.nodes, name);
    if (node === undefined || ((change.up ?? node.up) === node.up && (change.kubelet ?? node.kubelet) === node.kubelet))
      return false;
    Object.assign(node, change, { sinceMs: nowMs });
    return true;
  }

  /** Returns the operation's output. */
  run(operation: NodeOperation, runner: Runner, input: string, nowMs: number): string {
    const { action, node: name, version, peerUrl, roles } = operation;
    const { contents } = this;
    const hasPauseFlag = minorOf(runner.kubeadm) < PAUSE_FLAG_GOES;
    const fresh: Node = { kubelet: runner.kubelet, hasPauseFlag, cordoned: false, up: true, sinceMs: nowMs };
    if (OF_THE_HOST_ALONE.includes(action)) return "";
    if (action === NodeAction.RESTORE) return this.#restore(operation.snapshot);
    if (action === NodeAction.INIT) {
      if (this.has(name)) return "";
      require(contents.version === "", "the cluster has been initialised already");
      require(runner.kubeadm &&
        minorOf(runner.kubeadm) === minorOf(version), `kubeadm ${runner.kubeadm} cannot deploy ${version}`);
      Object.assign(contents, {
        version,
        nodes: { [name]: { ...fresh, apiServer: version } },
        members: [{ name, peerUrl, learner: false }],
      });
      return "";
    }
    require(this.hasQuorum, "the API server does not answer: etcd has no quorum");
    if (action === NodeAction.JOIN) this.#join(operation, runner, fresh, input);
    else if (action === NodeAction.UPGRADE) this.#upgrade(version, runner);
    else {
      require(this.#serves(runner.name), `${runner.name} runs no API server`);
      const node = entryOf(contents.nodes, name);
      if (action === NodeAction.INVITE && roles.includes(CONTROL_PLANE)) this.#configure(version);
      if (action === NodeAction.INVITE) contents.invited = [...new Set([...contents.invited, name])];
      if (action === NodeAction.ADD_MEMBER) this.#addMember(peerUrl);
      if (action === NodeAction.REMOVE_MEMBER) this.#removeMember(peerUrl);
      if (node && (action === NodeAction.DRAIN || action === NodeAction.UNCORDON))
        node.cordoned = action === NodeAction.DRAIN;
      if (action === NodeAction.DELETE_NODE) delete contents.nodes[name];
    }
    return action === NodeAction.INVITE ? `token for ${name}` : "";
  }

  /** Of what a restore changes, only etcd's members are simulated. */
  #restore(task: SnapshotTask | undefined): string {
    if (task?.phase === RestorePhase.START)
      this.contents.members = sortedEntries(task.members).map(([name, peerUrl]) => ({ name, peerUrl, learner: false }));
    return "";
  }

  #isHealthy({ name }: Member): boolean {
    return entryOf(this.contents.nodes, name)?.up === true;
  }

  #voters(): (Member & { healthy: boolean })[] {
    return this.contents.members
      .filter(({ learner }) => !learner)
      .map((member) => ({ ...member, healthy: this.#isHealthy(member) }));
  }

  #serves(name: string): boolean {
    return this.hasQuorum && this.#voters().some((member) => member.name === name && member.healthy);
  }

  #apiServers(): string[] {
    return this.contents.members.flatMap(({ name }) => entryOf(this.contents.nodes, name)?.apiServer ?? []);
  }

  #fits(kubelet: string): boolean {
    return this.#apiServers().every((apiServer) => isWithinSkew(kubelet, apiServer));
  }

  #configure(version: string): void {
    const { contents } = this;
    require(compareVersions(version, contents.version) >=
      0, `${version} is lower than the cluster's ${contents.version}`);
    require(this.#apiServers().every((other) => minorOf(version) - minorOf(other) <= 1), `${version} skips a minor`);
    const behind = Object.entries(contents.nodes).find(([, { kubelet }]) => !isWithinSkew(kubelet, version));
    require(behind === undefined, `the kubelet of ${behind?.[0]} would be too far behind ${version}`);
    contents.version = version;
  }

  #join({ node: name, roles, peerUrl }: NodeOperation, { kubeadm, kubelet }: Runner, fresh: Node, input: string): void {
    const { contents } = this;
    if (this.has(name)) return;
    require(input === `token for ${name}` && contents.invited.includes(name), "the token is not known to the cluster");
    require(kubeadm &&
      minorOf(kubeadm) === minorOf(contents.version), `joining needs kubeadm ${contents.version}, not ${kubeadm}`);
    if (roles.includes(CONTROL_PLANE)) {
      const member = contents.members.find((other) => other.peerUrl === peerUrl);
      require(member, `etcd has no member at ${peerUrl}`);
      Object.assign(member, { name, learner: false });
    } else require(this.#fits(kubelet), `a kubelet of ${kubelet} is outside the skew of the API servers`);
    contents.nodes[name] = { ...fresh, apiServer: roles.includes(CONTROL_PLANE) ? contents.version : undefined };
    contents.invited = contents.invited.filter((other) => other !== name);
  }

  #upgrade(version: string, { name, kubeadm }: Runner): void {
    const node = entryOf(this.contents.nodes, name);
    require(node, `${name} is not a node`);
    require(minorOf(kubeadm) >= minorOf(version), `kubeadm ${kubeadm} cannot upgrade to ${version}`);
    if (node.apiServer === undefined) require(this.#fits(version), `${version} is outside the skew of the API servers`);
    else {
      require(this.#voters().every(({ healthy }) => healthy), "etcd is not healthy");
      this.#configure(version);
      node.apiServer = version;
    }
    if (minorOf(kubeadm) === PAUSE_FLAG_GOES) node.hasPauseFlag = false;
  }

  #addMember(peerUrl: string): void {
    const { members } = this.contents;
    if (members.some((member) => member.peerUrl === peerUrl)) return;
    require(!members.some(({ learner }) => learner), "etcdserver: too many learner members in cluster");
    require(this.#voters().every(({ healthy }) => healthy), "etcdserver: unhealthy cluster");
    members.push({ name: "", peerUrl, learner: true });
  }

  #removeMember(peerUrl: string): void {
    require(hasQuorum(this.#voters().filter((member) => member.peerUrl !== peerUrl)), "etcdserver: unhealthy cluster");
    this.contents.members = this.contents.members.filter((member) => member.peerUrl !== peerUrl);
  }
}
