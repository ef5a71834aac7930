// The events that a host's reports lead to.

import { conditionOf, READY } from "../../../../libs/api/conditions.js";
import type { DoneChange, Host } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { describeHold } from "../../../../libs/model/profile/holds.js";
import type { NewEvent } from "../../../../libs/store/writes.js";

type HostEvent = Omit<NewEvent, "subject">;

/** These reasons get no warning, because they are part of every change or have events of their own. */
const UNREMARKABLE: readonly string[] = ["Converging", "Converged", "WaitingForPermit", "Held"] satisfies Reason[];

export function eventOf({ change, repair }: DoneChange): HostEvent {
  const message = `${change?.action} ${change?.area} ${change?.target}${change?.detail ? ` (${change.detail})` : ""}`;
  return { reason: repair ? "DriftRepaired" : "Changed", message };
}

/** Returns the events for the step from one status of a host to the next. */
export function statusEvents(before: Whole<Host>, after: Whole<Host>): HostEvent[] {
  const events: HostEvent[] = [];
  const ready = conditionOf(after, READY);
  const hasNewReason = ready !== undefined && ready.reason !== conditionOf(before, READY)?.reason;
  if (hasNewReason && !UNREMARKABLE.includes(ready.reason)) events.push({ ...ready, warning: true });

  const { failedChange } = after.status;
  if (failedChange && failedChange.wentBack !== before.status.failedChange?.wentBack) {
    const reason = failedChange.wentBack ? "WentBack" : "ChangeFailed";
    events.push({ reason, message: `the change goes no further: ${failedChange.cause}`, warning: true });
  }

  const oldHold = before.status.hold;
  const hold = after.status.hold;
  if (hold && hold.id !== oldHold?.id) events.push({ reason: "Held", message: describeHold(hold) });
  if (oldHold && !hold) events.push({ reason: "HoldEnded", message: "its agent makes changes again" });

  const warnings = after.status.warnings.filter((warning) => !before.status.warnings.includes(warning));
  return [...events, ...warnings.map((message) => ({ reason: "Warning", message, warning: true }))];
}
