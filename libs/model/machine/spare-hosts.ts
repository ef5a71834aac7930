// Decides which enrolled hosts a static provider can lend to a machine.
import { CONNECTED, conditionOf } from "../../api/conditions.js";
import { ConditionStatus, type Host, type MachineSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels, type Labels } from "../../api/labels.js";

export const zoneIn = (labels: Labels): string => labels.zone ?? "";

/** Whether a host was neither made for a machine nor is lent to one. */
export const isUnused = ({ metadata, spec }: Whole<Host>): boolean => !metadata.owner && spec.machine === "";

export const isConnected = (host: Whole<Host>): boolean =>
  conditionOf(host, CONNECTED)?.status === ConditionStatus.TRUE;

/** Whether a host with these labels matches a machine's selector and zones. */
export function suits({ hostSelector, zones }: Pick<MachineSpec, "hostSelector" | "zones">, labels: Labels): boolean {
  return hasLabels(labels, hostSelector?.matchLabels ?? {}) && (zones.length === 0 || zones.includes(zoneIn(labels)));
}

/** Whether a host can be lent now. It must be unused, connected and not held, and no node of any Kubernetes cluster. */
export const isSpare = (host: Whole<Host>): boolean =>
  isUnused(host) && isConnected(host) && !host.status.hold && !host.status.kubernetes?.joined;
