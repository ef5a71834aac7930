// Decides which hosts a profile's `peers` stand for.
import { conditionOf, MEMBER } from "../../../../libs/api/conditions.js";
import type { Host, HostProfile, Machine, PeerSelector } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { hasLabels } from "../../../../libs/api/labels.js";
import type { Reason } from "../../../../libs/api/reasons.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { compareText, sortedByName } from "../../../../libs/base/order.js";
import {
  type HostView,
  hostViewOf,
  type PeerView,
  peerViewOf,
  unreportedViewOf,
} from "../../../../libs/model/profile/host-view.js";

/** The hosts of a project, either as they are or as a plan would leave them. */
export type Fleet = Readonly<{
  hosts(): readonly Whole<Host>[];
  machineOf(host: Whole<Host>): Whole<Machine> | undefined;
  /** A plan shows where things end, so it takes every machine to have become ready. */
  isPlanned?: boolean;
}>;

/** Identifies the peers of some profiles. It returns undefined if none of them has any. */
type PeersDigester = (profiles: readonly Whole<HostProfile>[]) => string | undefined;

/** A copy of a fleet, as it was when its followers were last told of a change. */
export type PublishedFleet = Fleet & Readonly<{ digestOf: PeersDigester }>;

/** Whether a plan would make the host. */
export const isNewHost = ({ metadata }: Whole<Host>): boolean => metadata.uid === "";

export function hasPeers({ spec }: Whole<HostProfile>): boolean {
  return Object.keys(spec.peers).length > 0;
}

export function isLeavingMachine(machine: Whole<Machine> | undefined): boolean {
  if (machine === undefined) return false;
  return (
    machine.metadata.deletingSince !== undefined ||
    conditionOf(machine, MEMBER)?.reason === ("Leaving" satisfies Reason)
  );
}

/** A host that somebody has enrolled may have been serving for years, so only a machine has to prove itself first. */
export function hasServed(machine: Whole<Machine> | undefined): boolean {
  return machine === undefined || machine.status.firstReadyAt !== undefined;
}

export function viewOfHost(host: Whole<Host>, { machineOf }: Fleet): HostView {
  return isNewHost(host) ? unreportedViewOf(host) : hostViewOf(host, machineOf(host));
}

export function viewOfPeer(host: Whole<Host>, { machineOf }: Fleet): PeerView {
  return isNewHost(host) ? unreportedViewOf(host) : peerViewOf(host, machineOf(host));
}

/**
 * A peer stays listed while it fails or is silent. Otherwise one fault, such as a hub that is cut off, could empty
 * every list. Whether a peer answers is left to the health check of whatever uses it.
 */
function isInService(host: Whole<Host>, { includeStarting }: PeerSelector, fleet: Fleet): boolean {
  const machine = fleet.machineOf(host);
  // For a moment, a host outlives the machine that it was made for.
  if (machine === undefined && host.metadata.owner) return false;
  return !isLeavingMachine(machine) && (includeStarting || fleet.isPlanned === true || hasServed(machine));
}

/** Lists the selected hosts by name. A host that selects itself is always in its own list, so that it can start. */
export function selectPeers(selector: PeerSelector, fleet: Fleet, own?: PeerView): PeerView[] {
  const isListed = (host: Whole<Host>): boolean =>
    host.metadata.name !== own?.name &&
    hasLabels(host.metadata.labels, selector.matchLabels) &&
    isInService(host, selector, fleet);
  const views = fleet
    .hosts()
    .filter(isListed)
    .map((host) => viewOfPeer(host, fleet));
  if (own && hasLabels(own.labels, selector.matchLabels)) views.push(own);
  return views.filter(({ address }) => address !== undefined).sort((a, b) => compareText(a.name, b.name));
}

/** The digester looks at each profile only once. */
export function peersDigester(fleet: Fleet): PeersDigester {
  const digests = new WeakMap<Whole<HostProfile>, string>();
  function digestOfProfile(profile: Whole<HostProfile>): string {
    const selectors = Object.values(profile.spec.peers);
    const digest = digests.get(profile) ?? digestOf(selectors.map((selector) => selectPeers(selector, fleet)));
    digests.set(profile, digest);
    return digest;
  }
  return (profiles) => {
    const withPeers = sortedByName(profiles.filter(hasPeers));
    return withPeers.length > 0 ? digestOf(withPeers.map(digestOfProfile)).slice(0, 16) : undefined;
  };
}

/** Copies a fleet, so that later changes to its hosts and machines do not show. */
export function publish({ hosts, machineOf }: Fleet): PublishedFleet {
  const machines = new Map(hosts().map((host) => [host, machineOf(host)]));
  const copy: Fleet = { hosts: () => [...machines.keys()], machineOf: (host) => machines.get(host) };
  return { ...copy, digestOf: peersDigester(copy) };
}
