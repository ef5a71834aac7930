// Says why a unit is not as it is declared, where no step would help.

import { ServiceState } from "../../../../../libs/api/index.js";
import { formatDuration } from "../../../../../libs/api/units.js";
import { trialTimesOf } from "../../../../../libs/model/profile/trial-times.js";
import type { Blocked, Goal } from "../driver.js";
import type { PendingStart } from "../host/notes.js";
import { isAtRest, type Transition } from "../host/unit-status.js";
import type { Unit } from "./declared-units.js";
import { declaredSshdPorts, SSH_SOCKET } from "./sshd-ports.js";
import { describeUnknownRestart, NO_SUCH_UNIT } from "./unknown-units.js";

/** A unit that is starting has not failed yet, so it gets this many times as long as a check that fails. */
const STARTUP_TIMEOUTS_PER_JOB = 10;

const TRANSITION_DESCRIPTIONS: Record<Transition["kind"], string> = {
  starting: "starting",
  stopping: "stopping",
  queued: "waiting for another unit, which `systemctl list-jobs` names",
};

/** Reports a unit that the host lacks, and that nothing in the profile is going to bring. */
export function problemOfMissing(
  { target, wanted, names }: Unit,
  goal: Goal,
  restarted: Set<string>,
): Blocked | undefined {
  if (wanted === ServiceState.STOPPED || goal.returning) return undefined;
  if (wanted !== undefined) return { target, message: NO_SUCH_UNIT, needsCorrection: true };
  if (!names.some((name) => restarted.has(name))) return undefined;
  return { target, message: describeUnknownRestart(target, goal.state), needsCorrection: true };
}

/** Reports what keeps any step from being taken for the unit. */
export function obstacleOf({ target, wanted, status, conflict }: Unit, hasSystemd: boolean): Blocked | undefined {
  if (conflict) return { target, message: conflict, needsCorrection: true };
  if (wanted === undefined || wanted === ServiceState.STOPPED) return undefined;
  if (!hasSystemd) return { target, message: "systemd does not run on this host; remove the service from the profile" };
  if (status.masked) return { target, message: "an administrator has masked it; unmask it, or change the profile" };
  if (wanted !== ServiceState.ENABLED) return undefined;
  if (status.invalid) return { target, message: "systemd cannot use its file; `systemctl status` says why" };
  if (!status.neverStartsAtBoot) return undefined;
  return { target, message: "nothing starts it at boot; give its unit an [Install] section, or declare it running" };
}

/** Ubuntu passes sshd's ports on to its socket from 24.04. Elsewhere a `Port` is ignored while the socket listens. */
export function problemOfSshSocket({ target, status }: Unit, { state }: Goal): Blocked | undefined {
  if (status.name !== SSH_SOCKET || status.run === undefined) return undefined;
  const ignored = declaredSshdPorts(state).filter((port) => !status.ports?.includes(port));
  if (ignored.length === 0) return undefined;
  const remedy = "have sshd's file restart ssh; where that does not move the socket, set ListenStream in a drop-in";
  return { target, message: `it listens for sshd, but not on port ${ignored.join(", ")}; ${remedy}` };
}

/** Reports a unit that is on its way up or down, if the profile or an unfinished restart depends on the outcome. */
export function problemOfTransition(
  { target, wanted, status, pendingRestarts }: Unit,
  pending: PendingStart | undefined,
  goal: Goal,
): Blocked | undefined {
  const { transition, run } = status;
  if (transition === undefined) return undefined;
  const isInOrder = isAtRest(status) || (transition.kind === "queued" && run !== undefined);
  const isAwaited = wanted === ServiceState.STOPPED || (wanted === ServiceState.RUNNING && !isInOrder);
  if (!isAwaited && pending === undefined && pendingRestarts.length === 0) return undefined;

  if (pending?.failure) return { target, message: `${pending.failure}; it is being tried again` };
  const doing = TRANSITION_DESCRIPTIONS[transition.kind];
  const limitMs = STARTUP_TIMEOUTS_PER_JOB * trialTimesOf(goal).startupTimeoutMs;
  if (transition.forMs < limitMs) return { target, message: `it is still ${doing}`, waiting: true };
  const remedy = transition.kind === "stopping" ? "`systemctl kill --signal=KILL` ends it" : "correct its unit";
  return {
    target,
    message: `after ${formatDuration(limitMs)} it is still ${doing}; ${remedy}, or raise startupTimeout`,
  };
}
