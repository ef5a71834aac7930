import { NodeAction, type NodeOperation, type Operation, type OperationSpec } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE } from "../../../libs/api/labels.js";
import { knownReason } from "../../../libs/api/reasons.js";
import { sha256 } from "../../../libs/base/digest.js";
import { runsOnHeldHost } from "../../../libs/kubernetes/held-hosts.js";
import { UNFINISHED } from "../../../libs/kubernetes/unfinished.js";
import { durationMs, toDuration } from "../../../libs/manifest/units.js";
import { TRAITS } from "./actions.js";
import type { Member } from "./observe.js";
import type { Pass } from "./pass.js";

/** Without `member` it is about the cluster. */
export type OperationWish = Partial<NodeOperation> &
  Readonly<{
    action: NodeAction;
    member?: Member;
    input?: OperationWish;
    /** Tells it from others of its action, version and peer URL. */
    key?: string;
    /** What people can do if it keeps failing. */
    release?: string;
    volumeDetachTimeout?: OperationSpec["volumeDetachTimeout"];
  }>;
const RETRY_MS = 5_000;
const RETRY_NODE_DELETION_MS = 30_000;

/** The operations that one pass wants. Their names follow from what they do, so a pass that is repeated asks for the same. */
export class Operations {
  readonly start: Whole<Operation>[] = [];
  readonly remove: Whole<Operation>[] = [];
  readonly #pass: Pass;
  readonly #stored: ReadonlyMap<string, Whole<Operation>>;
  readonly #inUse = new Set<string>();

  constructor(pass: Pass) {
    this.#pass = pass;
    this.#stored = new Map(pass.state.operations.map((operation) => [operation.metadata.name, operation]));
  }

  find(wish: OperationWish): Whole<Operation> | undefined {
    const name = this.#nameOf(wish);
    this.#inUse.add(name);
    return this.#stored.get(name);
  }

  isRunningFor({ name }: Member, actions: readonly NodeAction[]): boolean {
    return this.#pass.state.operations.some(
      ({ spec: { node }, status }) => node?.node === name && actions.includes(node.action) && !status.finishedAt,
    );
  }

  hasEndedFor({ uid }: Member, action: NodeAction): boolean {
    return this.#pass.state.operations.some(
      ({ metadata, spec, status }) =>
        metadata.name.startsWith(uid) && spec.node?.action === action && status.finishedAt,
    );
  }

  ensure(wish: OperationWish): boolean {
    const pass = this.#pass;
    const { member, input, release = "" } = wish;
    const { doing, shown } = TRAITS[wish.action];
    // A check that names a machine is about that machine's own repositories.
    const own = TRAITS[wish.action].own || (wish.action === NodeAction.CHECK && member !== undefined);
    const [stored, subject] = [this.find(wish), member?.reference ?? pass.subject];
    const what = `${doing} ${member?.name ?? (wish.node || wish.version || wish.peerUrl || pass.cluster.metadata.name)}`;
    const failing = `${what} failed, and is tried again: `;
    if (stored?.status.finishedAt) {
      const { error, finishedAt } = stored.status;
      if (error === "") return true;
      if (error.startsWith(UNFINISHED)) pass.wait(subject, "Unfinished", `${what} ${error}`, { release });
      else pass.wait(subject, "OperationFailed", failing + error, { release });
      // One that stops an API server for as long as it runs leaves it as long to serve.
      const tookMs = own && member?.node ? Number(finishedAt) - Number(stored.metadata.createdAt) : 0;
      // Its input goes with it: a token may have expired meanwhile.
      if (pass.hasPassed(finishedAt.getTime() + Math.max(RETRY_MS, tookMs)))
        this.remove.push(stored, ...[input && this.find(input)].filter((other) => other !== undefined));
      return false;
    }

    const runners = own && member ? [member] : this.#controlPlaneRunners(wish);
    const runner = runners.find(
      ({ name, connected, held }) =>
        connected && (!held || runsOnHeldHost(wish.action)) && (!stored || stored.spec.host === name),
    );
    if (runner === undefined && stored && !own && runners.length > 0) this.remove.push(stored);
    if (runner === undefined) {
      const causes = (own ? runners : pass.observed.members.filter(({ group }) => group === CONTROL_PLANE)).map(
        ({ reference }) => reference,
      );
      pass.wait(
        subject,
        "AgentUnavailable",
        `${what} needs ${own ? "its agent" : "an agent on the control plane"} that is connected and not held`,
        { causes: own ? [] : causes },
      );
      return false;
    }
    // The last failure stays in sight while it is tried again.
    const failure = pass.cluster.status.waits.find(
      (wait) =>
        wait.subject?.uid === subject.uid &&
        [failing, `${what} ${UNFINISHED}`].some((start) => wait.message.startsWith(start)),
    );
    const phase = own && stored ? runner.host?.status.kubernetes?.kubeadmPhase : "";
    const progress = phase ? `${what} (kubeadm is at ${phase})` : what;
    pass.wait(
      subject,
      knownReason(failure?.reason ?? "Operating"),
      failure?.message ?? progress,
      failure && { release },
    );
    if (stored) return false;
    this.#begin(wish, runner);
    if (shown && member && !failure)
      pass.steps.push({ action: shown, machine: member.name, group: member.group, detail: wish.version ?? "" });
    return false;
  }

  /** For work on a machine that only saves time later. Nothing waits for it, and a failure is neither shown nor retried. */
  tryOnce(wish: OperationWish): void {
    if (wish.member && this.find(wish) === undefined) this.#begin(wish, wish.member);
  }

  #begin(wish: OperationWish, runner: Member): void {
    const pass = this.#pass;
    const { member, input, volumeDetachTimeout, key: _key, release: _release, ...node } = wish;
    const { own, minutes } = TRAITS[wish.action];
    const { project, name: cluster, deletingSince } = pass.cluster.metadata;
    // What is being deleted can own nothing new. The planner removes these itself, before the cluster goes.
    const owner = deletingSince ? undefined : pass.subject;
    const metadata = { name: this.#nameOf(wish), project, labels: { [CLUSTER_LABEL]: cluster }, owner };
    const allowances = Object.values((own && wish.bootstrap?.timeouts) || {});
    const spec = {
      host: runner.name,
      node: { ...node, node: member?.name ?? node.node },
      inputFrom: input && this.#nameOf(input),
      timeout: toDuration(minutes * 60_000 + allowances.reduce((sum, duration) => sum + durationMs(duration), 0)),
      volumeDetachTimeout,
    };
    this.start.push(kinds.operation.complete({ metadata, spec }));
  }

  /** Removes those of steps that are over. A machine's stay for as long as it is being worked on. */
  removeUnused(busy: readonly Member[]): void {
    const prefixes = new Set(busy.map(({ uid }) => uid));
    for (const [name, operation] of this.#stored) {
      if (this.#inUse.has(name) || prefixes.has(name.slice(0, name.indexOf(".")))) continue;
      if (operation.spec.node?.action !== NodeAction.DELETE_NODE || !this.#stillDeletes(operation))
        this.remove.push(operation);
    }
  }

  /** A machine does not wait long for its Node's deletion. The operation outlives it, until the Node is gone or another has taken over. */
  #stillDeletes({ metadata, spec, status: { finishedAt, error } }: Whole<Operation>): boolean {
    const [{ members, view }, node] = [this.#pass.observed, spec.node?.node];
    const isMember = (name: string | undefined): boolean => members.some((member) => member.name === name);
    if (!finishedAt && isMember(spec.host)) return true;
    if ((finishedAt && error === "") || isMember(node) || view?.nodes.every(({ name }) => name !== node)) return false;
    if (finishedAt && !this.#pass.hasPassed(finishedAt.getTime() + RETRY_NODE_DELETION_MS)) return true;
    const started = this.start.length;
    this.ensure({ action: NodeAction.DELETE_NODE, node: node ?? "", key: metadata.uid });
    return this.start.length === started;
  }

  #nameOf({ action, member, version, peerUrl, key = "" }: OperationWish): string {
    return `${(member ?? this.#pass.cluster.metadata).uid}.${TRAITS[action].word}.${sha256(`${version} ${peerUrl}${key}`).slice(0, 8)}`;
  }

  /** The machine that an operation is about comes last, as it may be about to stop. */
  #controlPlaneRunners({ member, action }: OperationWish): Member[] {
    const able = this.#pass.observed.members.filter(
      (other) =>
        other.host?.status.kubernetes?.cluster &&
        other.connected &&
        (!other.held || runsOnHeldHost(action)) &&
        other.etcd?.healthy,
    );
    const others = able
      .filter((other) => other !== member)
      .sort((a, b) => Number(Boolean(a.claim) || a.held) - Number(Boolean(b.claim) || b.held));
    return others.length > 0 || action === NodeAction.REMOVE_MEMBER ? others : able;
  }
}
