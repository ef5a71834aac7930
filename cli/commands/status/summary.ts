// What `oakum status` says about the fleet as a whole. With `--output`, the summary is printed as it is, so its field
// names are part of the command's interface.

import { conditionOf, DRIFTED, isCurrent, isReady, READY } from "../../../libs/api/conditions.js";
import type {
  Cluster,
  ClusterClass,
  DescribeInstallationResponse,
  GitSource,
  Host,
  Identity,
  Rollout,
} from "../../../libs/api/index.js";
import { type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../../libs/api/labels.js";
import { groupBy } from "../../../libs/base/order.js";
import { compareVersions } from "../../../libs/model/kubernetes/versions.js";
import { isUnfinished } from "../../../libs/model/rollout/phases.js";
import { describeTarget } from "../../../libs/model/rollout/targets.js";
import { toEntries } from "../../client/resources.js";
import { stateOf } from "../../output/columns.js";
import { findUpcomingExpiries, type UpcomingExpiry } from "./expiries.js";
import { type FailingResource, findFailures } from "./failures.js";

export type ObservedFleet = Readonly<{
  clusters: readonly Whole<Cluster>[];
  workerGroups: readonly Group[];
  classes: readonly Whole<ClusterClass>[];
  hosts: readonly Whole<Host>[];
  rollouts: readonly Whole<Rollout>[];
  gitSources: readonly Whole<GitSource>[];
  identities: readonly Identity[];
  installation: DescribeInstallationResponse;
}>;

/**
 * Who runs one Kubernetes version. `groups` lists, as CLUSTER/GROUP, the worker groups whose control plane runs
 * another.
 */
type VersionUse = Readonly<{ version: string; clusters: string[]; groups: string[] }>;
/** The clusters that use one outdated revision of a class. */
type ClassLag = Readonly<{ class: string; revision: number; newest: number; clusters: string[] }>;
type HostDrift = Readonly<{ host: string; differences: string[]; cause: string }>;

export type FleetSummary = Readonly<{
  failing: FailingResource[];
  versions: VersionUse[];
  behind: ClassLag[];
  drift: HostDrift[];
  /** The Rollouts that have not finished. */
  rollouts: Readonly<{ name: string; target: string; state: string }>[];
  /** The GitSources that are not ready. */
  gitSources: Readonly<{ name: string; state: string }>[];
  expiring: UpcomingExpiry[];
}>;

function namesOf(clusters: readonly Whole<Cluster>[]): string[] {
  return clusters.map(({ metadata }) => metadata.name);
}

function findVersionsInUse({ clusters, workerGroups }: ObservedFleet): VersionUse[] {
  const versionByCluster = new Map(clusters.map(({ metadata, status }) => [metadata.name, status.version]));
  const skewedGroups = workerGroups.filter(
    ({ metadata, status }) => status.version !== versionByCluster.get(metadata.labels[CLUSTER_LABEL] ?? ""),
  );
  const versions = new Set([...clusters, ...skewedGroups].map(({ status }) => status.version).filter(Boolean));

  return [...versions].sort(compareVersions).map((version) => ({
    version,
    clusters: namesOf(clusters.filter(({ status }) => status.version === version)),
    groups: skewedGroups
      .filter(({ status }) => status.version === version)
      .map(({ metadata: { labels } }) => `${labels[CLUSTER_LABEL]}/${labels[GROUP_LABEL]}`),
  }));
}

function findClassLags({ clusters, classes }: ObservedFleet): ClassLag[] {
  return classes.flatMap(({ metadata: { name, generation: newest } }) => {
    const outdated = clusters.filter(
      ({ spec, status }) => spec.class === name && status.classRevision > 0 && status.classRevision < newest,
    );
    const clustersByRevision = groupBy(outdated, ({ status }) => String(status.classRevision));
    return [...clustersByRevision]
      .map(([revision, users]) => ({ class: name, revision: Number(revision), newest, clusters: namesOf(users) }))
      .sort((a, b) => a.revision - b.revision);
  });
}

function causeOfDrift(host: Whole<Host>): string {
  const { hold, problems, wantsPermit } = host.status;
  if (hold) return "held";
  if (conditionOf(host, READY)?.reason === DRIFTED) return "only observed";
  if (problems.some(({ waiting }) => !waiting)) return "failing";
  return wantsPermit ? "waiting for a permit" : "pending";
}

function findDrift(host: Whole<Host>): HostDrift[] {
  const { pending, problems } = host.status;
  const differences = new Set([...problems, ...pending].map(({ area, target }) => `${area} ${target}`.trim()));
  if (differences.size === 0) return [];
  return [{ host: host.metadata.name, differences: [...differences], cause: causeOfDrift(host) }];
}

export function summariseFleet(observed: ObservedFleet): FleetSummary {
  const { clusters, hosts, identities, installation } = observed;
  const unfinishedRollouts = observed.rollouts.filter((rollout) => isUnfinished(rollout.status) || !isCurrent(rollout));
  const unreadySources = observed.gitSources.filter((source) => !isReady(source));

  return {
    failing: findFailures([...toEntries(kinds.cluster, clusters), ...toEntries(kinds.host, hosts)]),
    versions: findVersionsInUse(observed),
    behind: findClassLags(observed),
    drift: hosts.flatMap(findDrift),
    rollouts: unfinishedRollouts.map((rollout) => ({
      name: rollout.metadata.name,
      target: describeTarget(rollout.spec),
      state: stateOf(rollout),
    })),
    gitSources: unreadySources.map((source) => ({ name: source.metadata.name, state: stateOf(source) })),
    expiring: findUpcomingExpiries(installation, identities, hosts),
  };
}
