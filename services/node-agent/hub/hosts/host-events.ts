// The events that a host's reports lead to.

import { conditionOf, READY } from "../../../../libs/api/conditions.js";
import type { DoneChange, Host } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { describeHold } from "../../../../libs/model/profile/holds.js";
import type { NewEvent } from "../../../../libs/store/writes.js";

type HostEvent = Omit<NewEvent, "subject">;

/** These are part of every rollout, or have events of their own. */
const UNREMARKABLE: readonly string[] = ["Converging", "Converged", "WaitingForPermit", "Held"] satisfies Reason[];

export function eventOf({ change, repair }: DoneChange): HostEvent {
  const message = `${change?.action} ${change?.area} ${change?.target}${change?.detail ? ` (${change.detail})` : ""}`;
  return { reason: repair ? "DriftRepaired" : "Changed", message };
}

export function statusEvents(was: Whole<Host>, is: Whole<Host>): HostEvent[] {
  const [before, ready] = [was, is].map((host) => conditionOf(host, READY));
  const events: HostEvent[] =
    ready && ready.reason !== before?.reason && !UNREMARKABLE.includes(ready.reason)
      ? [{ ...ready, warning: true }]
      : [];
  const { failedChange } = is.status;
  if (failedChange && failedChange.wentBack !== was.status.failedChange?.wentBack) {
    const reason = failedChange.wentBack ? "WentBack" : "ChangeFailed";
    events.push({ reason, message: `the change goes no further: ${failedChange.cause}`, warning: true });
  }
  const oldHold = was.status.hold;
  const hold = is.status.hold;
  if (hold && hold.id !== oldHold?.id) events.push({ reason: "Held", message: describeHold(hold) });
  if (oldHold && !hold) events.push({ reason: "HoldEnded", message: "its agent makes changes again" });
  const warnings = is.status.warnings.filter((warning) => !was.status.warnings.includes(warning));
  return [...events, ...warnings.map((message) => ({ reason: "Warning", message, warning: true }))];
}
