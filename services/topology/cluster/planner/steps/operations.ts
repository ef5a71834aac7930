// The step that has an agent run an operation: it starts the operation, waits for it, and retries it if it fails.
import { NodeAction, type Operation, type Reference, type Wait } from "../../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../../libs/api/labels.js";
import { knownReason } from "../../../../../libs/api/reasons.js";
import { durationMs, toDuration } from "../../../../../libs/api/units.js";
import { runsOnHeldHost } from "../../../../../libs/model/kubernetes/held-hosts.js";
import { UNFINISHED } from "../../../../../libs/model/kubernetes/unfinished.js";
import { type Facts, type Member, referencesTo } from "../facts/facts.js";
import { ACTIONS } from "./actions.js";
import { type Decision, NOTHING, wait, wakeAt } from "./decision.js";
import { type OperationRequest, operationName, storedOperation } from "./operation-names.js";
import { along, DONE, type Progress, pending } from "./progress.js";

const MIN_RETRY_MS = 5_000;
const FAILED = "failed, and is tried again: ";

/** Returns the machine that must run the operation, or undefined if any fit machine of the control plane can. */
function fixedRunnerOf({ action, member }: OperationRequest): Member | undefined {
  // A check that names a machine is about that machine's own repositories.
  return ACTIONS[action].runsOn === "machine" || action === NodeAction.CHECK ? member : undefined;
}

function canRun({ isConnected, isHeld }: Member, action: NodeAction): boolean {
  return isConnected && (!isHeld || runsOnHeldHost(action));
}

/** The machines that can run an operation for the cluster, the least busy first. */
function controlPlaneRunners(facts: Facts, { member, action }: OperationRequest): Member[] {
  const able = (facts.controlPlane?.members ?? []).filter(
    (candidate) => canRun(candidate, action) && candidate.host?.status.kubernetes?.cluster && candidate.etcd?.healthy,
  );
  const busyness = ({ claim, isHeld }: Member): number => Number(claim !== undefined || isHeld);
  const others = able.filter((candidate) => candidate !== member).sort((a, b) => busyness(a) - busyness(b));
  // The machine that an operation is about may be about to stop, so it is the last resort. It never removes itself.
  return others.length > 0 || action === NodeAction.REMOVE_MEMBER ? others : able;
}

function subjectOf(facts: Facts, { member }: OperationRequest): Reference {
  return member?.reference ?? facts.reference;
}

/** Describes a request in a few words, such as "draining shop-front-x7k2m". */
function describe(facts: Facts, { action, member, node, version, peerUrl }: OperationRequest): string {
  const target = member?.name ?? (node || version || peerUrl || facts.cluster.metadata.name);
  return `${ACTIONS[action].doing} ${target}`;
}

function timeoutMsOf({ action, bootstrap }: OperationRequest): number {
  const { runsOn, timeoutMinutes } = ACTIONS[action];
  // A class can allow kubeadm more time, which must not run into the operation's own limit.
  const allowances = runsOn === "machine" ? Object.values(bootstrap?.timeouts ?? {}) : [];
  return allowances.reduce((sum, duration) => sum + durationMs(duration), timeoutMinutes * 60_000);
}

function start(facts: Facts, request: OperationRequest, runner: Member): Decision {
  const { member, input, volumeDetachTimeout, key: _key, remedy: _remedy, ...node } = request;
  const { project, name: clusterName, deletingSince } = facts.cluster.metadata;
  const operation = kinds.operation.complete({
    metadata: {
      name: operationName(facts, request),
      project,
      labels: { [CLUSTER_LABEL]: clusterName },
      // A cluster that is being deleted can own nothing new. The planner removes these itself, before the cluster goes.
      owner: deletingSince ? undefined : facts.reference,
    },
    spec: {
      host: runner.name,
      node: { ...node, node: member?.name ?? node.node },
      inputFrom: input && operationName(facts, input),
      timeout: toDuration(timeoutMsOf(request)),
      volumeDetachTimeout,
    },
  });
  return { startOperations: [operation] };
}

/** A failed operation is removed after a pause, so that the next plan starts it again. */
function retry(facts: Facts, request: OperationRequest, failed: Whole<Operation>): Progress {
  const { input, remedy } = request;
  const { error, finishedAt } = failed.status;
  const subject = subjectOf(facts, request);
  const what = describe(facts, request);
  const failure = error.startsWith(UNFINISHED)
    ? wait(subject, "Unfinished", `${what} ${error}`, { remedy })
    : wait(subject, "OperationFailed", `${what} ${FAILED}${error}`, { remedy });

  // An operation on a node may stop its API server for as long as it runs, so the node then gets as long to serve.
  const tookMs = fixedRunnerOf(request)?.node ? Number(finishedAt) - Number(failed.metadata.createdAt) : 0;
  const retryAtMs = Number(finishedAt) + Math.max(MIN_RETRY_MS, tookMs);
  if (facts.nowMs < retryAtMs) return pending(failure, wakeAt(retryAtMs));

  // Its input is made anew too, as a token may have expired meanwhile.
  const storedInput = input && storedOperation(facts, input);
  return pending(failure, { removeOperations: storedInput ? [failed, storedInput] : [failed] });
}

function waitForAgent(facts: Facts, request: OperationRequest): Decision {
  const isFixed = fixedRunnerOf(request) !== undefined;
  const agent = isFixed ? "its agent" : "an agent on the control plane";
  const message = `${describe(facts, request)} needs ${agent} that is connected and not held`;
  const causes = isFixed ? [] : referencesTo(facts.controlPlane?.members ?? []);
  return wait(subjectOf(facts, request), "AgentUnavailable", message, { causes });
}

/** The wait that the last plan gave for this request's failure. The failed operation itself is gone by the next try. */
function lastFailureOf(facts: Facts, request: OperationRequest): Wait | undefined {
  const { uid } = subjectOf(facts, request);
  const what = describe(facts, request);
  const beginnings = [`${what} ${FAILED}`, `${what} ${UNFINISHED}`];
  return facts.cluster.status.waits.find(
    ({ subject, message }) => subject?.uid === uid && beginnings.some((beginning) => message.startsWith(beginning)),
  );
}

function announce({ action, member, version = "" }: OperationRequest): Decision {
  const { shownAs } = ACTIONS[action];
  if (shownAs === undefined || member === undefined) return NOTHING;
  return { steps: [{ action: shownAs, kind: "Machine", name: member.name, group: member.group, detail: version }] };
}

function startOrAwait(facts: Facts, request: OperationRequest, runner: Member, isStarted: boolean): Progress {
  const subject = subjectOf(facts, request);
  const starting = isStarted ? NOTHING : start(facts, request, runner);

  // The last failure stays in sight while the operation is tried again, and a retry is not announced as a new step.
  const failure = lastFailureOf(facts, request);
  if (failure) {
    return pending(starting, wait(subject, knownReason(failure.reason), failure.message, { remedy: request.remedy }));
  }

  const what = describe(facts, request);
  if (!isStarted) return pending(starting, announce(request), wait(subject, "Operating", what));
  const phase = fixedRunnerOf(request)?.host?.status.kubernetes?.kubeadmPhase;
  return pending(wait(subject, "Operating", phase ? `${what} (kubeadm is at ${phase})` : what));
}

function advance(facts: Facts, request: OperationRequest): Progress {
  const stored = storedOperation(facts, request);
  if (stored?.status.finishedAt) return stored.status.error === "" ? DONE : retry(facts, request, stored);

  const fixedRunner = fixedRunnerOf(request);
  const candidates = fixedRunner ? [fixedRunner] : controlPlaneRunners(facts, request);
  const able = candidates.filter((candidate) => canRun(candidate, request.action));
  const runner = able.find(({ name }) => stored === undefined || stored.spec.host === name);
  if (runner) return startOrAwait(facts, request, runner, stored !== undefined);

  // An operation whose agent has dropped out is removed, so that the next plan gives it to another.
  const canMove = stored !== undefined && fixedRunner === undefined && able.length > 0;
  return pending(waitForAgent(facts, request), canMove ? { removeOperations: [stored] } : NOTHING);
}

/** A step that is done once the operation has succeeded. */
export function run(facts: Facts, request: OperationRequest): Progress {
  return along(advance(facts, request), { keepOperations: [operationName(facts, request)] });
}

/** Starts work on a machine that only saves time later. Nothing waits for it, and a failure is not shown or retried. */
export function runOnce(facts: Facts, request: OperationRequest & Readonly<{ member: Member }>): Decision {
  return storedOperation(facts, request) ? NOTHING : start(facts, request, request.member);
}
