// Renders a host's profiles with what the hub knows of the host, its cluster and its peers.
import type { Cluster, Host, HostProfile, ProjectSpec } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { SecretLookup } from "../../../../libs/model/kinds/host-profile/area-rules.js";
import { type ResolvedProfiles, resolveProfiles } from "../../../../libs/model/kinds/host-profile/resolve.js";
import { valueLayersOf } from "../../../../libs/model/profile/values.js";
import { type Fleet, hasPeers, isNewHost, selectPeers, viewOfHost, viewOfPeer } from "./peers.js";

/** What a host's templates and conditions can depend on. */
export type TemplateSources = Fleet &
  Readonly<{
    project: ProjectSpec | undefined;
    clusterOf(host: Whole<Host>): Whole<Cluster> | undefined;
    /** The fleet from which peers are chosen, if that is an earlier one. */
    publishedFleet?: Fleet | undefined;
  }>;

/** It throws if a Secret is missing. */
export function resolveForHost(
  host: Whole<Host>,
  profiles: readonly Whole<HostProfile>[],
  sources: TemplateSources,
  lookUpSecret: SecretLookup,
): ResolvedProfiles {
  const layers = valueLayersOf(host, sources.project, sources.clusterOf(host));
  const hasNewPeers = sources.isPlanned === true && profiles.some(hasPeers) && sources.hosts().some(isNewHost);
  return resolveProfiles(profiles, layers, {
    host: viewOfHost(host, sources),
    peersOf: (selector) => selectPeers(selector, sources.publishedFleet ?? sources, viewOfPeer(host, sources)),
    lookUpSecret,
    guessed: [...(isNewHost(host) ? (["host"] as const) : []), ...(hasNewPeers ? (["peers"] as const) : [])],
  });
}
