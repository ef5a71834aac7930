import { CONNECTED, conditionOf } from "../../api/conditions.js";
import { ConditionStatus, type Host, type MachineSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels, type Labels } from "../../api/labels.js";

export const zoneIn = (labels: Labels): string => labels.zone ?? "";

export const isUnused = ({ metadata, spec }: Whole<Host>): boolean => !metadata.owner && spec.machine === "";

export const isConnected = (host: Whole<Host>): boolean =>
  conditionOf(host, CONNECTED)?.status === ConditionStatus.TRUE;

export function suits({ hostSelector, zones }: Pick<MachineSpec, "hostSelector" | "zones">, labels: Labels): boolean {
  return hasLabels(labels, hostSelector?.matchLabels ?? {}) && (zones.length === 0 || zones.includes(zoneIn(labels)));
}

/** One that does not answer is neither spare nor gone, and neither is a node of some Kubernetes cluster. */
export const isSpare = (host: Whole<Host>): boolean =>
  isUnused(host) && isConnected(host) && !host.status.hold && !host.status.kubernetes?.joined;
