// What `oakum status` says of the fleet as a whole. This is also its JSON.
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
import { stateOf } from "../../output/columns.js";
import { type Expiry, expiriesOf } from "./expiries.js";
import { type Failure, failuresOf } from "./failures.js";

export type Observed = Readonly<{
  clusters: readonly Whole<Cluster>[];
  workerGroups: readonly Group[];
  classes: readonly Whole<ClusterClass>[];
  hosts: readonly Whole<Host>[];
  rollouts: readonly Whole<Rollout>[];
  gitSources: readonly Whole<GitSource>[];
  identities: readonly Identity[];
  installation: DescribeInstallationResponse;
}>;

/** `groups` are those, as CLUSTER/GROUP, whose control plane is on another version. */
type VersionUse = Readonly<{ version: string; clusters: string[]; groups: string[] }>;
type Behind = Readonly<{ class: string; revision: number; newest: number; clusters: string[] }>;
type Drift = Readonly<{ host: string; differences: string[]; cause: string }>;

export type Summary = Readonly<{
  failing: Failure[];
  versions: VersionUse[];
  behind: Behind[];
  drift: Drift[];
  rollouts: Readonly<{ name: string; target: string; state: string }>[];
  gitSources: Readonly<{ name: string; state: string }>[];
  expiring: Expiry[];
}>;

const namesOf = (clusters: readonly Whole<Cluster>[]): string[] => clusters.map(({ metadata }) => metadata.name);

function versionsOf({ clusters, workerGroups }: Observed): VersionUse[] {
  const ofCluster = new Map(clusters.map(({ metadata, status }) => [metadata.name, status.version]));
  const apart = workerGroups.filter(
    ({ metadata, status }) => status.version !== ofCluster.get(metadata.labels[CLUSTER_LABEL] ?? ""),
  );
  const inUse = new Set([...clusters, ...apart].flatMap(({ status }) => status.version || []));
  return [...inUse].sort(compareVersions).map((version) => ({
    version,
    clusters: namesOf(clusters.filter(({ status }) => status.version === version)),
    groups: apart
      .filter(({ status }) => status.version === version)
      .map(({ metadata: { labels } }) => `${labels[CLUSTER_LABEL]}/${labels[GROUP_LABEL]}`),
  }));
}

function behindOf({ clusters, classes }: Observed): Behind[] {
  return classes.flatMap(({ metadata: { name, generation: newest } }) => {
    const own = clusters.filter(
      ({ spec, status }) => spec.class === name && status.classRevision > 0 && status.classRevision < newest,
    );
    return [...groupBy(own, ({ status }) => String(status.classRevision))]
      .map(([revision, some]) => ({ class: name, revision: Number(revision), newest, clusters: namesOf(some) }))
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

function driftOf(host: Whole<Host>): Drift[] {
  const { pending, problems } = host.status;
  const differences = [...new Set([...problems, ...pending].map(({ area, target }) => `${area} ${target}`.trim()))];
  return differences.length > 0 ? [{ host: host.metadata.name, differences, cause: causeOfDrift(host) }] : [];
}

export function summarise(observed: Observed): Summary {
  const { hosts, rollouts, gitSources, identities, installation } = observed;
  return {
    failing: failuresOf([
      ...observed.clusters.map((resource) => ({ kind: kinds.cluster, resource })),
      ...hosts.map((resource) => ({ kind: kinds.host, resource })),
    ]),
    versions: versionsOf(observed),
    behind: behindOf(observed),
    drift: hosts.flatMap(driftOf),
    rollouts: rollouts
      .filter((rollout) => isUnfinished(rollout.status) || !isCurrent(rollout))
      .map((rollout) => ({
        name: rollout.metadata.name,
        target: describeTarget(rollout.spec),
        state: stateOf(rollout),
      })),
    gitSources: gitSources
      .filter((source) => !isReady(source))
      .map((source) => ({ name: source.metadata.name, state: stateOf(source) })),
    expiring: expiriesOf(installation, identities, hosts),
  };
}
