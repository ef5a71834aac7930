// Tells followers of changes to their peers, and wakes the peers whose wait for their followers has changed.
import { deepEqual } from "fast-equals";
import type { Host, Machine } from "../../../../libs/api/index.js";
import { hostLoanKind, keyOf, kinds, specChanged, type Whole } from "../../../../libs/api/kinds.js";
import { sleep } from "../../../../libs/base/waiting.js";
import { Controller } from "../../../../libs/controller/controller.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { peerViewOf } from "../../../../libs/model/profile/host-view.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { hasPeers, hasServed, isLeavingMachine, publish } from "../assignment/peers.js";
import type { HostIndexes } from "./host-indexes.js";
import { isOutdated, PeerStandings } from "./peer-standing.js";

/** Changes are gathered for longer where more hosts have to be looked at, and much longer where more are rewritten. */
const GATHER_PER_HOST_MS = 0.5;
const GATHER_PER_FOLLOWER_MS = 30;
const MAX_GATHER_MS = 10_000;

/** The parts of a machine that decide whether its host is listed, and with which address. */
function listedPartOf(machine: Whole<Machine> | undefined): unknown {
  return [hasServed(machine), isLeavingMachine(machine), machine?.status.addresses];
}

export function peerController(
  { cache, log }: Term,
  { profilesIn, hostsIn, machineOf, publishedFleets }: HostIndexes,
  wakeHost: (key: string) => void,
): Controller {
  /** The projects in which a peer has changed since their fleet was last published. */
  const withChangedPeers = new Set<string>();

  function followersToTell(project: string): Whole<Host>[] {
    if (!withChangedPeers.has(project)) return [];
    const following = profilesIn(project).filter(hasPeers);
    return hostsIn(project).filter((host) => following.some((profile) => reaches(profile, host)));
  }

  async function gatherChanges(project: string, signal: AbortSignal): Promise<void> {
    const forHostsMs = Math.min(MAX_GATHER_MS, Math.ceil(hostsIn(project).length * GATHER_PER_HOST_MS));
    await sleep(forHostsMs, signal);

    // The followers are counted only now, so that a change that arrived during the first pause is gathered in full.
    const forFollowersMs = followersToTell(project).length * GATHER_PER_FOLLOWER_MS;
    if (forFollowersMs > 0) await sleep(Math.min(MAX_GATHER_MS - forHostsMs, forFollowersMs), signal);
  }

  async function reconcile(project: string, signal: AbortSignal): Promise<undefined> {
    await gatherChanges(project, signal);

    const fleet = { hosts: () => hostsIn(project), machineOf };
    const followers = followersToTell(project);
    if (withChangedPeers.delete(project)) publishedFleets.set(project, publish(fleet));

    const sources = {
      hostsOfProject: fleet.hosts,
      machineOf,
      profilesOfProject: profilesIn(project),
      publishedFleet: publishedFleets.get(project),
    };
    const standings = new PeerStandings(sources, new Date());
    const outdated = fleet
      .hosts()
      .filter((host) => isOutdated(host.status.asPeer, standings.of(host, machineOf(host))));
    for (const { metadata } of [...followers, ...outdated]) wakeHost(keyOf(metadata));
  }

  const controller = new Controller({ name: "peers", log, reconcile });
  const usesPeers = (project: string): boolean => profilesIn(project).some(hasPeers);
  function onPeerChanged(project: string): void {
    withChangedPeers.add(project);
    controller.wake(project);
  }

  cache.onChange(kinds.host, (host, before, isRemoved) => {
    const { project } = host.metadata;
    if (!usesPeers(project)) return;
    const machine = machineOf(host);
    const isSame = before !== undefined && deepEqual(peerViewOf(host, machine), peerViewOf(before, machine));
    if (isRemoved || !isSame) onPeerChanged(project);
    else if (host.status.peersDigest !== before.status.peersDigest) controller.wake(project);
  });
  cache.onChange(kinds.machine, (machine, before, isRemoved) => {
    const { project } = machine.metadata;
    if (!usesPeers(project)) return;
    if (isRemoved || !deepEqual(listedPartOf(machine), listedPartOf(before))) onPeerChanged(project);
  });
  // A loan decides which machine stands behind a host.
  cache.onChange(hostLoanKind, ({ metadata: { project } }) => {
    if (usesPeers(project)) onPeerChanged(project);
  });
  // A project's fleet is not followed while no profile has peers. An edit wakes every host, and they see it as it is.
  cache.onChange(kinds.hostProfile, (profile, before, isRemoved) => {
    if (isRemoved || specChanged(profile, before)) publishedFleets.delete(profile.metadata.project);
  });
  return controller;
}
