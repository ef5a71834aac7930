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

type SimulatedNode = {
  kubelet: string;
  /** The version of a control-plane node's components. */
  apiServer?: string | undefined;
  /** Whether its kubelet is started with `--pod-infra-container-image`. */
  hasPauseFlag?: boolean;
  /** The container runtime, as the kubelet names it. Only a node that stands in for a real one has it. */
  runtime?: string;
  cordoned: boolean;
  up: boolean;
  sinceMs: number;
};
type SimulatedMember = { name: string; peerUrl: string; learner: boolean };

/** The whole state of a simulated cluster, which is saved as JSON. */
export type ClusterContents = {
  /** The version in kubeadm's configuration. It is empty until the first init. */
  version: string;
  nodes: Record<string, SimulatedNode>;
  members: SimulatedMember[];
  /** The names of the nodes that have a token to join with. */
  invited: string[];
};

/** The host that carries out an operation, and the packages that it has. */
export type Runner = Readonly<{ name: string; kubeadm: string; kubelet: string }>;

/**
 * The minor in which `--pod-infra-container-image` ends. Earlier kubeadms write the flag, only this minor's upgrade
 * removes it, and kubelets from this minor on refuse to start with it.
 */
const PAUSE_FLAG_REMOVED_IN = minorOf("1.35.0");

export const emptyCluster = (): ClusterContents => ({ version: "", nodes: {}, members: [], invited: [] });

function check(condition: unknown, refusal: string): asserts condition {
  if (!condition) throw new Error(refusal);
}

const tokenFor = (node: string): string => `token for ${node}`;

function newNode({ kubeadm, kubelet }: Runner, nowMs: number): SimulatedNode {
  return { kubelet, hasPauseFlag: minorOf(kubeadm) < PAUSE_FLAG_REMOVED_IN, cordoned: false, up: true, sinceMs: nowMs };
}

/** A model of as much of Kubernetes as oakum's operations touch. It refuses what kubeadm and etcd would refuse. */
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

  /** Returns the cluster as this host sees it, or undefined unless the host's API server answers. */
  viewFrom(name: string): Omit<ClusterView, "since"> | undefined {
    const { version, nodes, members } = this.contents;
    if (!this.#servesApi(name)) return undefined;
    return {
      version,
      unavailableAddons: [],
      servingRequests: [],
      members: members.map((member) => ({ ...member, healthy: this.#isHealthy(member) })),
      nodes: sortedEntries(nodes).map(([name, node]) => ({
        name,
        version: node.kubelet,
        runtime: node.runtime ?? "",
        addresses: [],
        podNetworks: [],
        conditions: [
          { type: "Ready", status: this.#readiness(node), reason: "", message: "", since: new Date(node.sinceMs) },
        ],
      })),
    };
  }

  /** Records that a host has gone down, come back or started another kubelet. Returns whether anything has changed. */
  note(name: string, change: Partial<Pick<SimulatedNode, "up" | "kubelet">>, nowMs: number): boolean {
    const node = entryOf(this.contents.nodes, name);
    if (node === undefined) return false;
    const { up = node.up, kubelet = node.kubelet } = change;
    if (up === node.up && kubelet === node.kubelet) return false;
    Object.assign(node, change, { sinceMs: nowMs });
    return true;
  }

  /** Carries out an operation, and returns its output. It throws if the real cluster would refuse the operation. */
  run(operation: NodeOperation, runner: Runner, input: string, nowMs: number): string {
    const { action } = operation;
    switch (action) {
      // These actions concern only their own host, so they leave the model as it is.
      case NodeAction.CHECK:
      case NodeAction.PULL_IMAGES:
      case NodeAction.RECONFIGURE:
      case NodeAction.RENEW:
      case NodeAction.RESET:
      case NodeAction.RELEASE:
        break;
      case NodeAction.RESTORE:
        this.#restore(operation.snapshot);
        break;
      case NodeAction.INIT:
        this.#init(operation, runner, nowMs);
        break;
      case NodeAction.JOIN:
        this.#requireQuorum();
        this.#join(operation, runner, input, nowMs);
        break;
      case NodeAction.UPGRADE:
        this.#requireQuorum();
        this.#upgrade(operation.version, runner);
        break;
      case NodeAction.INVITE:
        this.#requireApiServer(runner);
        this.#invite(operation);
        return tokenFor(operation.node);
      case NodeAction.ADD_MEMBER:
        this.#requireApiServer(runner);
        this.#addMember(operation.peerUrl);
        break;
      case NodeAction.REMOVE_MEMBER:
        this.#requireApiServer(runner);
        this.#removeMember(operation.peerUrl);
        break;
      case NodeAction.DRAIN:
      case NodeAction.UNCORDON:
        this.#requireApiServer(runner);
        this.#setCordon(operation.node, action === NodeAction.DRAIN);
        break;
      case NodeAction.DELETE_NODE:
        this.#requireApiServer(runner);
        delete this.contents.nodes[operation.node];
        break;
      // These actions need an API server, and change nothing that is modelled.
      case NodeAction.UNSPECIFIED:
      case NodeAction.SETTLE:
      case NodeAction.APPLY_ADDONS:
      case NodeAction.ISSUE_KUBECONFIG:
      case NodeAction.SNAPSHOT:
      case NodeAction.DESCRIBE:
      case NodeAction.REFRESH_ADDONS:
      case NodeAction.HAND_OVER:
      case NodeAction.UPGRADE_OBJECTS:
      case NodeAction.RECOVER_ETCD:
      case NodeAction.RAISE_ETCD_QUOTA:
      case NodeAction.APPROVE_SERVING_REQUESTS:
      case NodeAction.FIND_EDITS:
        this.#requireApiServer(runner);
        break;
      default:
        // An action that is added to the API does not compile until it has a case above.
        action satisfies never;
        this.#requireApiServer(runner);
    }
    return "";
  }

  #readiness({ kubelet, apiServer, hasPauseFlag, up }: SimulatedNode): ConditionStatus {
    const canStart = !hasPauseFlag || minorOf(kubelet) < PAUSE_FLAG_REMOVED_IN;
    if (!up || !canStart) return ConditionStatus.UNKNOWN;
    // A control-plane kubelet talks only to the API server on its own node.
    const isSupported = apiServer ? isWithinSkew(kubelet, apiServer) : this.#isWithinSkewOfAll(kubelet);
    return isSupported ? ConditionStatus.TRUE : ConditionStatus.FALSE;
  }

  #requireQuorum(): void {
    check(this.hasQuorum, "the API server does not answer: etcd has no quorum");
  }

  #requireApiServer({ name }: Runner): void {
    this.#requireQuorum();
    check(this.#servesApi(name), `${name} runs no API server`);
  }

  #init({ node: name, version, peerUrl }: NodeOperation, runner: Runner, nowMs: number): void {
    const { contents } = this;
    const { kubeadm } = runner;
    if (this.has(name)) return;
    check(contents.version === "", "the cluster has been initialised already");
    check(kubeadm && minorOf(kubeadm) === minorOf(version), `kubeadm ${kubeadm} cannot deploy ${version}`);

    contents.version = version;
    contents.nodes = { [name]: { ...newNode(runner, nowMs), apiServer: version } };
    contents.members = [{ name, peerUrl, learner: false }];
  }

  #invite({ node: name, roles, version }: NodeOperation): void {
    if (roles.includes(CONTROL_PLANE)) this.#configure(version);
    this.contents.invited = [...new Set([...this.contents.invited, name])];
  }

  #setCordon(name: string, cordoned: boolean): void {
    const node = entryOf(this.contents.nodes, name);
    if (node) node.cordoned = cordoned;
  }

  /** The only effect of a restore that is simulated is the new list of etcd's members. */
  #restore(task: SnapshotTask | undefined): void {
    if (task?.phase !== RestorePhase.START) return;
    this.contents.members = sortedEntries(task.members).map(([name, peerUrl]) => ({ name, peerUrl, learner: false }));
  }

  #isHealthy({ name }: SimulatedMember): boolean {
    return entryOf(this.contents.nodes, name)?.up === true;
  }

  #voters(): (SimulatedMember & { healthy: boolean })[] {
    return this.contents.members
      .filter(({ learner }) => !learner)
      .map((member) => ({ ...member, healthy: this.#isHealthy(member) }));
  }

  #servesApi(name: string): boolean {
    return this.hasQuorum && this.#voters().some((member) => member.name === name && member.healthy);
  }

  #apiServers(): string[] {
    return this.contents.members.flatMap(({ name }) => entryOf(this.contents.nodes, name)?.apiServer ?? []);
  }

  #isWithinSkewOfAll(kubelet: string): boolean {
    return this.#apiServers().every((apiServer) => isWithinSkew(kubelet, apiServer));
  }

  /** Moves the version in kubeadm's configuration, within the rules of version skew. */
  #configure(version: string): void {
    const { contents } = this;
    check(
      compareVersions(version, contents.version) >= 0,
      `${version} is lower than the cluster's ${contents.version}`,
    );
    check(
      this.#apiServers().every((other) => minorOf(version) - minorOf(other) <= 1),
      `${version} skips a minor`,
    );
    const behind = Object.entries(contents.nodes).find(([, { kubelet }]) => !isWithinSkew(kubelet, version));
    check(behind === undefined, `the kubelet of ${behind?.[0]} would be too far behind ${version}`);
    contents.version = version;
  }

  #join({ node: name, roles, peerUrl }: NodeOperation, runner: Runner, input: string, nowMs: number): void {
    const { contents } = this;
    const { kubeadm, kubelet } = runner;
    if (this.has(name)) return;
    check(input === tokenFor(name) && contents.invited.includes(name), "the token is not known to the cluster");
    check(
      kubeadm && minorOf(kubeadm) === minorOf(contents.version),
      `joining needs kubeadm ${contents.version}, not ${kubeadm}`,
    );

    const isControlPlane = roles.includes(CONTROL_PLANE);
    if (isControlPlane) {
      const member = contents.members.find((other) => other.peerUrl === peerUrl);
      check(member, `etcd has no member at ${peerUrl}`);
      member.name = name;
      member.learner = false;
    } else {
      check(this.#isWithinSkewOfAll(kubelet), `a kubelet of ${kubelet} is outside the skew of the API servers`);
    }
    contents.nodes[name] = { ...newNode(runner, nowMs), apiServer: isControlPlane ? contents.version : undefined };
    contents.invited = contents.invited.filter((other) => other !== name);
  }

  #upgrade(version: string, { name, kubeadm }: Runner): void {
    const node = entryOf(this.contents.nodes, name);
    check(node, `${name} is not a node`);
    check(minorOf(kubeadm) >= minorOf(version), `kubeadm ${kubeadm} cannot upgrade to ${version}`);
    if (node.apiServer === undefined) {
      check(this.#isWithinSkewOfAll(version), `${version} is outside the skew of the API servers`);
    } else {
      check(
        this.#voters().every(({ healthy }) => healthy),
        "etcd is not healthy",
      );
      this.#configure(version);
      node.apiServer = version;
    }
    if (minorOf(kubeadm) === PAUSE_FLAG_REMOVED_IN) node.hasPauseFlag = false;
  }

  #addMember(peerUrl: string): void {
    const { members } = this.contents;
    if (members.some((member) => member.peerUrl === peerUrl)) return;
    check(!members.some(({ learner }) => learner), "etcdserver: too many learner members in cluster");
    check(
      this.#voters().every(({ healthy }) => healthy),
      "etcdserver: unhealthy cluster",
    );
    members.push({ name: "", peerUrl, learner: true });
  }

  #removeMember(peerUrl: string): void {
    check(hasQuorum(this.#voters().filter((member) => member.peerUrl !== peerUrl)), "etcdserver: unhealthy cluster");
    this.contents.members = this.contents.members.filter((member) => member.peerUrl !== peerUrl);
  }
}
