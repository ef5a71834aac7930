// The steps that move the pods off a claimed node, and that let pods back on.
import { type Claim, NodeAction, type Wait } from "../../../../../libs/api/index.js";
import type { Reason } from "../../../../../libs/api/reasons.js";
import { formatDuration } from "../../../../../libs/api/units.js";
import { EVICTION_REFUSED } from "../../../../../libs/model/kubernetes/unfinished.js";
import { isRunningAny, type Member } from "../facts/facts.js";
import { combine, type Decision, NOTHING, wait, wakeAt, warning } from "../steps/decision.js";
import { type OperationRequest, storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { along, DONE, type Progress, pending, waitFor } from "../steps/progress.js";
import type { MemberWork } from "./work.js";

const BLOCKED: Reason = "DrainBlocked";
const BLOCKED_AFTER_MS = 30_000;
const STALLED_AFTER_MS = 15 * 60_000;
/** Kubernetes' clients test a silent connection after 30 s, and only then learn that its address has moved. */
const RECONNECT_WITHIN_MS = 35_000;

/** Distinguishes the operations of one claim from those of the next. */
export function claimKey({ claim }: Member): string {
  return String(claim?.since?.getTime());
}

export function editClaim({ name, claim }: Member, change: Partial<Claim>): Decision {
  return claim ? { claims: { [name]: { ...claim, ...change } } } : NOTHING;
}

function remedyFor({ name }: Member): string {
  return `let those pods go, or run \`oakum machine force-drain ${name}\``;
}

function drainRequest({ group, member }: MemberWork): OperationRequest {
  const { drainTimeout, volumeDetachTimeout } = group.settings;
  const force = Boolean(member.claim?.forcedBy);
  // A group that has been taken out of the cluster has no settings any more, and its machines are still to be drained.
  const drainRules = group.wanted ? group.settings.drainRules : (group.record?.spec.drainRules ?? []);
  return {
    action: NodeAction.DRAIN,
    member,
    drainId: claimKey(member),
    drainRules,
    drainTimeout,
    volumeDetachTimeout,
    force,
    remedy: remedyFor(member),
    key: `${claimKey(member)} ${force}`,
  };
}

function uncordonRequest({ group, member }: MemberWork): OperationRequest {
  const address = group.isControlPlane ? member.address : "";
  return { action: NodeAction.UNCORDON, member, address, key: claimKey(member) };
}

/**
 * A drain can be wanted again while the last one is being called off. The claim's finished operations would then pass
 * for the new drain and for the uncordon after it. So the uncordon runs to its end, and the claim starts afresh.
 */
function startOver(work: MemberWork): Progress {
  const { facts, member } = work;
  const uncordoning = run(facts, uncordonRequest(work));
  if (!uncordoning.isDone) return uncordoning;
  const sinceMs = Math.max(facts.nowMs, Number(member.claim?.since ?? 0) + 1);
  return pending(uncordoning, editClaim(member, { drained: false, forcedBy: "", since: new Date(sinceMs) }));
}

/** Until it has reconnected, a kube-proxy hears of no eviction, and goes on sending requests to pods that are gone. */
function awaitReconnection({ facts, member }: MemberWork): Progress {
  const movedAt = facts.snapshot.membership.status.apiAddressMovedAt;
  if (movedAt === undefined || member.claim?.forcedBy) return DONE;
  const untilMs = movedAt.getTime() + RECONNECT_WITHIN_MS;
  if (facts.nowMs >= untilMs) return DONE;
  const message = `${member.name} is drained once the nodes have followed the API's address to its new host`;
  return pending(wait(member.reference, "Reconnecting", message), wakeAt(untilMs));
}

/** Returns when a wait for refused evictions becomes a failure, or undefined for a new wait or one of another sort. */
function blockedAtMsOf({ facts, member }: MemberWork, { message }: Wait): number | undefined {
  if (!message.includes(EVICTION_REFUSED)) return undefined;
  const earlier = facts.cluster.status.waits.find(
    (each) => each.subject?.uid === member.uid && each.message === message,
  );
  if (earlier === undefined) return undefined;
  return earlier.reason === BLOCKED ? 0 : Number(earlier.since) + BLOCKED_AFTER_MS;
}

/**
 * A budget refuses evictions for a while in any drain. That counts as a failure only once nothing has moved for some
 * time.
 */
function withBlockage(work: MemberWork, draining: Progress): Progress {
  const [current] = draining.waits ?? [];
  const blockedAtMs = current && blockedAtMsOf(work, current);
  if (current === undefined || blockedAtMs === undefined) return draining;
  if (work.facts.nowMs < blockedAtMs) return along(draining, wakeAt(blockedAtMs));
  return { ...draining, waits: [{ ...current, reason: BLOCKED }] };
}

function reportStall({ facts, member }: MemberWork): Decision {
  const stalledAtMs = Number(member.claim?.since ?? 0) + STALLED_AFTER_MS;
  if (facts.nowMs < stalledAtMs) return wakeAt(stalledAtMs);
  const message = `${member.name} has not been drained within ${formatDuration(STALLED_AFTER_MS)}`;
  const isReported = facts.cluster.status.waits.some(
    ({ subject, reason }) => subject?.uid === member.uid && reason === "DrainStalled",
  );
  return combine([
    wait(member.reference, "DrainStalled", message, { remedy: remedyFor(member) }),
    isReported ? NOTHING : warning(member.reference, "DrainStalled", message),
  ]);
}

/** A drain that has run into `drainTimeout` succeeds, and its output names the pods that it has left behind. */
function reportLeftBehind({ facts, member }: MemberWork, request: OperationRequest): Decision {
  const operation = storedOperation(facts, request);
  const leftBehind = operation && facts.snapshot.outputOf(operation);
  if (!leftBehind) return NOTHING;
  return warning(member.reference, "DrainTimedOut", `the drain of ${member.name} ran out of time: ${leftBehind}`);
}

/**
 * A step that is done once a claimed machine's drain is over. Only an agent can say so, also when `drainTimeout` has
 * passed, since only it knows when the node was cordoned and whether every pod has been tried.
 */
export function drain(work: MemberWork): Progress {
  const { facts, member } = work;
  if (storedOperation(facts, uncordonRequest(work))) return startOver(work);
  if (member.claim?.drained) return DONE;

  const request = drainRequest(work);
  const reconnection = storedOperation(facts, request) ? DONE : awaitReconnection(work);
  if (!reconnection.isDone) return reconnection;

  const draining = run(facts, request);
  if (draining.isDone) return along(draining, editClaim(member, { drained: true }), reportLeftBehind(work, request));
  return along(withBlockage(work, draining), reportStall(work));
}

/** A step that is done once the node is Ready on this version, and takes pods again. */
export function uncordon(work: MemberWork, version: string): Progress {
  const { facts, member } = work;
  if (member.node?.version !== version || !member.isNodeReady) {
    return waitFor(member.reference, "NodeNotBack", `the Node ${member.name} is not yet Ready on ${version}`);
  }
  if (isRunningAny(member, [NodeAction.DRAIN])) {
    return waitFor(member.reference, "Operating", `the drain of ${member.name} must end before it is uncordoned`);
  }
  // Pods may come back from here on, so its host must get no permit on the strength of the last drain.
  const undrained = member.claim?.drained ? editClaim(member, { drained: false }) : NOTHING;
  return along(run(facts, uncordonRequest(work)), undrained);
}
