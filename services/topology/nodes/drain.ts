import { NodeAction } from "../../../libs/api/index.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { EVICTION_REFUSED } from "../../../libs/kubernetes/unfinished.js";
import { formatDuration } from "../../../libs/manifest/units.js";
import type { OperationWish } from "../cluster/operations.js";
import type { Work } from "../provisioners/provisioner.js";

const BLOCKED: Reason = "DrainBlocked";
const BLOCKED_AFTER_MS = 30_000;
const STALLED_AFTER_MS = 15 * 60_000;
/** Kubernetes' clients test a silent connection after 30 s, and only then learn that its address has moved. */
const RECONNECT_WITHIN_MS = 35_000;

/** Tells the operations of one claim from those of the next. */
export const claimKey = ({ member: { claim } }: Work): string => String(claim?.since?.getTime());

export function noteDrained({ pass, member: { name, claim } }: Work): void {
  if (claim && !claim.drained) pass.claims[name] = { ...claim, drained: true };
}

/** A budget refuses evictions in any drain for a while. It counts as a failure once nothing has moved for some time. */
function noteRefusals({ pass, member: { uid, reference } }: Work): void {
  const wait = pass.waits.find(({ subject, message }) => subject === reference && message.includes(EVICTION_REFUSED));
  if (wait === undefined) return;
  const earlier = pass.cluster.status.waits.find(
    ({ subject, message }) => subject?.uid === uid && message === wait.message,
  );
  const isBlocked =
    earlier !== undefined && (earlier.reason === BLOCKED || pass.hasPassed(Number(earlier.since) + BLOCKED_AFTER_MS));
  if (isBlocked) wait.reason = BLOCKED;
}

function noteStall({ pass, member: { name, uid, reference } }: Work, release: string): void {
  const message = `${name} has not been drained within ${formatDuration(STALLED_AFTER_MS)}`;
  pass.wait(reference, "DrainStalled", message, { release });
  if (!pass.cluster.status.waits.some(({ subject, reason }) => subject?.uid === uid && reason === "DrainStalled"))
    pass.events.push({ subject: reference, reason: "DrainStalled", message, warning: true });
}

function noteLeftBehind({ pass, member: { name, reference } }: Work, wish: OperationWish): void {
  const operation = pass.operations.find(wish);
  const leftBehind = operation && pass.state.outputOf(operation);
  if (!leftBehind) return;
  const message = `the drain of ${name} ran out of time: ${leftBehind}`;
  pass.events.push({ subject: reference, reason: "DrainTimedOut", message, warning: true });
}

function drainWish(work: Work, release: string): OperationWish {
  const { group, member } = work;
  const { drainTimeout, volumeDetachTimeout } = group.settings;
  const force = Boolean(member.claim?.forcedBy);
  // A group that has been taken out of the cluster has no settings any more, and its machines are still to be drained.
  const drainRules = group.wanted ? group.settings.drainRules : (group.record?.spec.drainRules ?? []);
  return {
    action: NodeAction.DRAIN,
    member,
    drainId: claimKey(work),
    drainRules,
    drainTimeout,
    volumeDetachTimeout,
    force,
    release,
    key: `${claimKey(work)} ${force}`,
  };
}

function uncordonWish(work: Work): OperationWish {
  const { group, member } = work;
  const address = group.isControlPlane ? member.address : "";
  return { action: NodeAction.UNCORDON, member, address, key: claimKey(work) };
}

/**
 * A drain can be wanted again while the last one is being called off. The claim's finished operations would then pass
 * for the new drain and for the uncordon after it. So the uncordon runs to its end, and the claim starts afresh.
 */
function startOver(work: Work): void {
  const { pass, member } = work;
  if (!pass.operate(uncordonWish(work)) || member.claim === undefined) return;
  const sinceMs = Math.max(pass.nowMs, Number(member.claim.since ?? 0) + 1);
  pass.claims[member.name] = { ...member.claim, drained: false, forcedBy: "", since: new Date(sinceMs) };
}

/** Until it has reconnected, a kube-proxy hears of no eviction, and goes on sending requests to pods that are gone. */
function awaitsReconnection({ pass, member: { name, reference, claim } }: Work): boolean {
  const movedAt = pass.state.membership?.status.apiAddressMovedAt;
  if (movedAt === undefined || claim?.forcedBy || pass.hasPassed(movedAt.getTime() + RECONNECT_WITHIN_MS)) return false;
  pass.wait(
    reference,
    "Reconnecting",
    `${name} is drained once the nodes have followed the API's address to its new host`,
  );
  return true;
}

/**
 * Whether a claimed machine's drain is over. Only an agent can say so, also when `drainTimeout` has passed, since only
 * it knows when the node was cordoned and whether every pod has been tried.
 */
export function drain(work: Work): boolean {
  const { pass, member } = work;
  if (pass.operations.find(uncordonWish(work))) {
    startOver(work);
    return false;
  }
  if (pass.claims[member.name]?.drained) return true;

  const release = `let those pods go, or run \`oakum machine force-drain ${member.name}\``;
  const wish = drainWish(work, release);
  if (pass.operations.find(wish) === undefined && awaitsReconnection(work)) return false;
  if (pass.operate(wish)) {
    noteDrained(work);
    noteLeftBehind(work, wish);
    return true;
  }
  noteRefusals(work);
  if (pass.hasPassed(Number(member.claim?.since ?? 0) + STALLED_AFTER_MS)) noteStall(work, release);
  return false;
}

/** Whether the machine takes pods again. */
export function uncordon(work: Work, version: string): boolean {
  const { pass, member } = work;
  if (member.node?.version !== version || !member.nodeReady) {
    pass.wait(member.reference, "NodeNotBack", `the Node ${member.name} is not yet Ready on ${version}`);
    return false;
  }
  if (pass.operations.isRunningFor(member, [NodeAction.DRAIN])) {
    pass.wait(member.reference, "Operating", `the drain of ${member.name} must end before it is uncordoned`);
    return false;
  }
  // Pods may come back from here on, so its host must get no permit on the strength of the last drain.
  if (member.claim?.drained) pass.claims[member.name] = { ...member.claim, drained: false };
  return pass.operate(uncordonWish(work));
}
