import { workerStops } from "../../../../../libs/model/kubernetes/upgrade-path.js";
import { compareVersions, isBehind, lowest } from "../../../../../libs/model/kubernetes/versions.js";

/** The versions that groups of workers have now. */
export type WorkerVersions = Readonly<{
  /** The versions of all the cluster's groups. */
  all: readonly string[];
  /** The versions of the groups in the list that is asked about: the deployments or the pools. */
  inList: readonly string[];
  /** The versions of the groups in that list that are neither deferred nor pinned. */
  following: readonly string[];
}>;

/**
 * The versions that a list of groups has yet to go through, which are as few as the skew allows. Where any worker makes
 * the control plane stop, the list catches up too. Deferred and pinned groups count only where the skew forces a stop.
 */
export function workerPath(
  versions: WorkerVersions,
  controlPlane: string,
  controlPlanePath: readonly string[],
): string[] {
  const target = controlPlanePath.at(-1) ?? controlPlane;
  const clusterStops = workerStops(lowest(versions.all) ?? target, controlPlane, controlPlanePath);
  const forcedStops = workerStops(lowest(versions.inList) ?? target, controlPlane, controlPlanePath);
  const isNeeded = (stop: string): boolean =>
    forcedStops.includes(stop) || versions.following.some((version) => isBehind(version, stop));
  return [...new Set([...clusterStops, ...forcedStops, target])].filter(isNeeded).sort(compareVersions);
}
