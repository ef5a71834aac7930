import { NodeAction } from "../../../libs/api/index.js";
import { durationMs, formatDuration } from "../../../libs/manifest/units.js";
import type { Work } from "../provisioners/provisioner.js";

const STALLED_AFTER_MS = 15 * 60_000;

/** Tells the operations of one claim from those of the next. */
export const claimKey = ({ member: { claim } }: Work): string => String(claim?.since?.getTime());

export function noteDrained({ pass, member: { name, claim } }: Work): void {
  if (claim && !claim.drained) pass.claims[name] = { ...claim, drained: true };
}

function noteStall({ pass, member: { name, uid, reference } }: Work, release: string): void {
  const message = `${name} has not been drained within ${formatDuration(STALLED_AFTER_MS)}`;
  pass.wait(reference, "DrainStalled", message, { release });
  if (!pass.cluster.status.waits.some(({ subject, reason }) => subject?.uid === uid && reason === "DrainStalled"))
    pass.events.push({ subject: reference, reason: "DrainStalled", message, warning: true });
}

/** Whether a claimed machine's pods have left, or its `drainTimeout` is over. */
export function drain(work: Work): boolean {
  const { pass, group, member } = work;
  const { drainTimeout, volumeDetachTimeout } = group.settings;
  const [sinceMs, force] = [Number(member.claim?.since ?? 0), Boolean(member.claim?.forcedBy)];
  const release = `let those pods go, or run \`oakum machine force-drain ${member.name}\``;
  const isOver =
    member.claim?.drained ||
    (durationMs(drainTimeout) > 0 && pass.hasPassed(sinceMs + durationMs(drainTimeout))) ||
    pass.operate({
      action: NodeAction.DRAIN,
      member,
      volumeDetachTimeout,
      force,
      release,
      key: `${claimKey(work)} ${force}`,
    });
  if (isOver) noteDrained(work);
  else if (pass.hasPassed(sinceMs + STALLED_AFTER_MS)) noteStall(work, release);
  return isOver;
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
  return pass.operate({ action: NodeAction.UNCORDON, member, key: claimKey(work) });
}
