// Follows whether the hosts that list another among their peers, its followers, are up to date with it.
import { deepEqual } from "fast-equals";
import { CONNECTED, conditionOf } from "../../../../libs/api/conditions.js";
import {
  type Assignment,
  ConditionStatus,
  type Host,
  type HostProfile,
  type Machine,
  type PeerStanding,
  ProfileMode,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL, hasLabels } from "../../../../libs/api/labels.js";
import { MINUTE_MS } from "../../../../libs/api/units.js";
import { sortedByName } from "../../../../libs/base/order.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { type Fleet, hasPeers, hasServed, isLeavingMachine, peersDigester } from "../assignment/peers.js";
import type { HostSnapshot } from "./host-snapshot.js";

/** A follower whose agent is silent may still be sending requests, but a dead one must not hold up a fleet for ever. */
const GIVE_UP_ON_SILENT_MS = 10 * MINUTE_MS;
const MAX_AWAITED_NAMED = 5;

/** The areas whose steps put a list of peers into effect. */
const AREAS_WITH_PEERS: readonly string[] = ["file", "command", "service"];

type PeerSources = Pick<HostSnapshot, "hostsOfProject" | "machineOf" | "profilesOfProject" | "publishedFleet">;

function fleetOf({ hostsOfProject, machineOf }: PeerSources): Fleet {
  return { hosts: hostsOfProject, machineOf };
}

/**
 * Returns the digest of the peers that the host has in effect, or undefined while it is on its way to other ones. It
 * may take those at any moment, so its former peers must not count as in effect, even if they are assigned again.
 */
export function peersDigestOf(snapshot: HostSnapshot, { stateId }: Assignment): string | undefined {
  const digestOf = snapshot.publishedFleet?.digestOf ?? peersDigester(fleetOf(snapshot));
  const assigned = digestOf(snapshot.profiles);
  const { report } = snapshot.link;
  const status = report?.status;
  const differences = [...(status?.pending ?? []), ...(status?.problems ?? [])];
  const isInEffect =
    status?.stateId === stateId &&
    !report?.working &&
    status.failedChange?.wentBack !== true &&
    !differences.some(({ area }) => AREAS_WITH_PEERS.includes(area));
  const hasSamePeers = assigned === snapshot.host.status.peersDigest;
  return isInEffect || hasSamePeers ? assigned : undefined;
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

/**
 * Lists, by name, the hosts whose peers are out of date, except those that serve nobody or that oakum does not change.
 */
function laggingFollowers(sources: PeerSources, nowMs: number): Whole<Host>[] {
  const fleet = fleetOf(sources);
  const presentDigestOf = peersDigester(fleet);
  const publishedDigestOf = sources.publishedFleet?.digestOf ?? presentDigestOf;
  const lagging = fleet.hosts().filter((host) => {
    const profiles = sources.profilesOfProject.filter((profile) => reaches(profile, host));
    if (!profiles.some(hasPeers)) return false;

    const machine = fleet.machineOf(host);
    const isObserved = profiles.some(({ spec }) => spec.mode === ProfileMode.OBSERVE);
    if (isObserved || !hasServed(machine) || isLeavingMachine(machine) || isLongSilent(host, nowMs)) return false;
    // A follower that has the present peers by chance may be on its way to the published ones.
    const present = presentDigestOf(profiles);
    return host.status.peersDigest !== present || publishedDigestOf(profiles) !== present;
  });
  return sortedByName(lagging);
}

/** Says how hosts stand with their followers at one moment. It searches the fleet at most once. */
export class PeerStandings {
  readonly #sources: PeerSources;
  readonly #now: Date;
  #lagging: Whole<Host>[] | undefined;

  constructor(sources: PeerSources, now: Date) {
    this.#sources = sources;
    this.#now = now;
  }

  of(host: Whole<Host>, machine: Whole<Machine> | undefined): PeerStanding | undefined {
    const selecting = this.#sources.profilesOfProject.filter((profile) => selects(profile, host));
    if (machine === undefined || selecting.length === 0) return undefined;
    const { listed = false, droppedAt } = host.status.asPeer ?? {};
    const isFollower = (other: Whole<Host>): boolean =>
      other.metadata.name !== host.metadata.name && selecting.some((profile) => reaches(profile, other));

    if (isLeavingMachine(machine)) {
      const awaited = droppedAt ? [] : this.#nameLagging(isFollower);
      return { listed, awaited, droppedAt: awaited.length > 0 ? undefined : (droppedAt ?? this.#now) };
    }
    if (listed || !hasServed(machine)) return { listed, awaited: [], droppedAt: undefined };

    // A follower elsewhere, such as a monitoring host, has no say in whether this cluster is ready.
    const cluster = host.metadata.labels[CLUSTER_LABEL];
    const awaited = this.#nameLagging((other) => other.metadata.labels[CLUSTER_LABEL] === cluster && isFollower(other));
    return { listed: awaited.length === 0, awaited, droppedAt: undefined };
  }

  /** Returns the names of the first few lagging hosts that are awaited. */
  #nameLagging(isAwaited: (follower: Whole<Host>) => boolean): string[] {
    this.#lagging ??= laggingFollowers(this.#sources, this.#now.getTime());
    const names: string[] = [];
    for (const follower of this.#lagging) {
      if (isAwaited(follower)) names.push(follower.metadata.name);
      if (names.length === MAX_AWAITED_NAMED) break;
    }
    return names;
  }
}

/**
 * Whether the stored standing should be replaced at once. While many followers lag, the named ones are only a sample,
 * and rewriting that in every waiting host whenever one of them catches up would swamp the store. A waiting host's
 * own timer renews the sample.
 */
export function isOutdated(stored: PeerStanding | undefined, present: PeerStanding | undefined): boolean {
  const areSamples = [stored, present].every((standing) => standing?.awaited.length === MAX_AWAITED_NAMED);
  if (areSamples) return false;
  return !deepEqual(stored, present);
}
