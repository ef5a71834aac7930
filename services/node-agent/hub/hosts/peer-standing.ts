// Follows whether the hosts that list another among their peers, its followers, are up to date with it.
import { CONNECTED, conditionOf } from "../../../../libs/api/conditions.js";
import {
  type Assignment,
  ConditionStatus,
  type Host,
  type HostProfile,
  type PeerStanding,
  ProfileMode,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, hasLabels } from "../../../../libs/api/labels.js";
import { MINUTE_MS } from "../../../../libs/api/units.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { type Fleet, hasServed, isLeavingMachine, peersDigester } from "../assignment/peers.js";
import type { HostSnapshot } from "./host-snapshot.js";

/** A follower whose agent is silent may still be sending requests, but a dead one must not hold up a fleet for ever. */
const GIVE_UP_ON_SILENT_MS = 10 * MINUTE_MS;
const MAX_AWAITED_NAMED = 5;

/** The areas whose steps put a list of peers into effect. */
const AREAS_WITH_PEERS: readonly string[] = ["file", "command", "service"];

function fleetOf({ hostsOfProject, machineOf }: HostSnapshot): Fleet {
  return { hosts: hostsOfProject, machineOf };
}

/** Returns the digest of the peers that the host has in effect: the present ones, or else those that it had before. */
export function peersDigestOf(snapshot: HostSnapshot, { stateId }: Assignment): string | undefined {
  const present = peersDigester(fleetOf(snapshot))(snapshot.profiles);
  const { report } = snapshot.link;
  const status = report?.status;
  const differences = [...(status?.pending ?? []), ...(status?.problems ?? [])];
  const isInEffect =
    status?.stateId === stateId &&
    !report?.working &&
    status.failedChange?.wentBack !== true &&
    !differences.some(({ area }) => AREAS_WITH_PEERS.includes(area));
  return isInEffect || present === undefined ? present : snapshot.host.status.peersDigest;
}

function selects({ spec }: Whole<HostProfile>, { metadata }: Whole<Host>): boolean {
  return Object.values(spec.peers).some(({ matchLabels }) => hasLabels(metadata.labels, matchLabels));
}

function isLongSilent(host: Whole<Host>, nowMs: number): boolean {
  const connected = conditionOf(host, CONNECTED);
  return (
    connected?.status === ConditionStatus.FALSE && nowMs - (connected.since?.getTime() ?? nowMs) > GIVE_UP_ON_SILENT_MS
  );
}

/** Lists the followers whose peers are out of date, except those that serve nobody or that oakum does not change. */
function laggingFollowers(
  snapshot: HostSnapshot,
  selecting: readonly Whole<HostProfile>[],
  nowMs: number,
): Whole<Host>[] {
  const digestOf = peersDigester(fleetOf(snapshot));
  return snapshot.hostsOfProject().filter((other) => {
    if (other.metadata.name === snapshot.host.metadata.name) return false;
    if (!selecting.some((profile) => reaches(profile, other))) return false;

    const profiles = snapshot.profilesOfProject.filter((profile) => reaches(profile, other));
    const machine = snapshot.machineOf(other);
    const isObserved = profiles.some(({ spec }) => spec.mode === ProfileMode.OBSERVE);
    if (isObserved || !hasServed(machine) || isLeavingMachine(machine) || isLongSilent(other, nowMs)) return false;
    return other.status.peersDigest !== digestOf(profiles);
  });
}

function namesOf(hosts: readonly Whole<Host>[]): string[] {
  return hosts
    .map(({ metadata }) => metadata.name)
    .sort()
    .slice(0, MAX_AWAITED_NAMED);
}

/** Whether the host's standing has yet to change, which depends on its followers' reports. */
export function awaitsFollowers({ status: { asPeer } }: Whole<Host>): boolean {
  return asPeer !== undefined && asPeer.awaited.length > 0;
}

export function peerStandingOf(snapshot: HostSnapshot, now: Date): PeerStanding | undefined {
  const { host, machine, profilesOfProject } = snapshot;
  const selecting = profilesOfProject.filter((profile) => selects(profile, host));
  if (machine === undefined || selecting.length === 0) return undefined;
  const { listed = false, droppedAt } = host.status.asPeer ?? {};

  if (isLeavingMachine(machine)) {
    const awaited = droppedAt ? [] : namesOf(laggingFollowers(snapshot, selecting, now.getTime()));
    return { listed, awaited, droppedAt: awaited.length > 0 ? undefined : (droppedAt ?? now) };
  }
  if (listed || !hasServed(machine)) return { listed, awaited: [], droppedAt: undefined };

  // A follower elsewhere, such as a monitoring host, has no say in whether this cluster is ready.
  const isInSameCluster = ({ metadata }: Whole<Host>): boolean =>
    metadata.labels[CLUSTER_LABEL] === host.metadata.labels[CLUSTER_LABEL];
  const awaited = namesOf(laggingFollowers(snapshot, selecting, now.getTime()).filter(isInSameCluster));
  return { listed: awaited.length === 0, awaited, droppedAt: undefined };
}
