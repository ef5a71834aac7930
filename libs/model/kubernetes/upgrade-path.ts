// Works out the versions that an upgrade passes through, and whether it may start.
import { compareVersions, minorOf, skewUnder } from "./versions.js";

/** Lists the control plane's steps: the last listed version of each minor on the way, and then the target. */
export function controlPlaneSteps(
  from: string,
  target: string,
  listed: readonly string[],
): string[] | { problem: string } {
  if (from === target) return [];
  if (compareVersions(target, from) < 0) {
    return { problem: `${target} is lower than ${from}, and Kubernetes cannot be downgraded` };
  }
  const steps: string[] = [];
  for (let minor = minorOf(from) + 1; minor < minorOf(target); minor++) {
    const step = listed.findLast((version) => minorOf(version) === minor);
    if (step === undefined) {
      return {
        problem: `from ${from} to ${target} skips a minor; go one minor at a time, or list a version of each under the class's versions`,
      };
    }
    steps.push(step);
  }
  return [...steps, target];
}

/**
 * Lists the versions at which workers must catch up, because the control plane's next step would leave them too far
 * behind.
 */
export function workerStops(oldestWorker: string, controlPlane: string, steps: readonly string[]): string[] {
  const stops: string[] = [];
  for (const [index, next] of steps.entries()) {
    if (minorOf(next) - minorOf(stops.at(-1) ?? oldestWorker) > skewUnder(next)) {
      stops.push(steps[index - 1] ?? controlPlane);
    }
  }
  return stops;
}

/**
 * Lists a version of each minor strictly between two versions: the last of `known` in that minor, or else its first
 * release.
 */
export function minorsBetween(from: string, to: string, known: readonly string[]): string[] {
  const [major, first] = from.split(".").map(Number) as [number, number];
  if (!to.startsWith(`${major}.`)) return [];
  const steps: string[] = [];
  for (let minor = first + 1; minorOf(`${major}.${minor}.0`) < minorOf(to); minor++) {
    steps.push(known.findLast((version) => version.startsWith(`${major}.${minor}.`)) ?? `${major}.${minor}.0`);
  }
  return steps;
}

export type VersionChange = Readonly<{
  from: string;
  to: string;
  /** The class's `versions`. */
  listed: readonly string[];
  /** `statusVersion` is undefined until the control plane has come up. */
  controlPlane: Readonly<{ specVersion: string; statusVersion: string | undefined }> | undefined;
  /** The versions of the groups that follow the cluster's version, and of their machines. */
  workerVersions: readonly string[];
  owedHooks: readonly string[];
  /** The highest version that any machine has been given, where that is known. */
  highestTaken?: string | undefined;
}>;

/** Returns why a class does not allow a version, if it does not. A class that lists no versions allows any. */
export function unlisted(version: string, listed: readonly string[]): string | undefined {
  if (listed.length === 0 || listed.includes(version)) return undefined;
  return `${version} is not among the class's versions: ${listed.join(", ")}`;
}

/** Returns what is left of the previous upgrade, whose target was `from`. */
function findUnfinishedPart({ from, controlPlane, workerVersions, owedHooks }: VersionChange): string | undefined {
  if (controlPlane) {
    const { specVersion, statusVersion } = controlPlane;
    if (statusVersion === undefined) return "the control plane is still coming up";
    if (specVersion !== from || statusVersion !== from) return `the control plane is on ${statusVersion}`;
  }
  const behind = workerVersions.find((version) => version !== from);
  if (behind) return `workers are on ${behind}`;
  return owedHooks.includes("AfterClusterUpgrade") ? "the hook AfterClusterUpgrade has not agreed" : undefined;
}

/** Returns why a cluster may not be moved to another version now, or undefined if it may. */
export function objectionTo(change: VersionChange): string | undefined {
  const { from, to, listed, highestTaken } = change;
  const notListed = unlisted(to, listed);
  if (notListed || from === to) return notListed;

  if (compareVersions(to, from) < 0) {
    // A change that no machine has taken can be withdrawn.
    if (highestTaken !== undefined && compareVersions(highestTaken, to) <= 0) return undefined;
    return `${to} is lower than ${highestTaken ?? from}, which machines have taken, and Kubernetes cannot be downgraded`;
  }
  const steps = controlPlaneSteps(from, to, listed);
  if ("problem" in steps) return steps.problem;

  // A fix for the minor that is being rolled out must not have to wait for that upgrade to end.
  if (minorOf(to) === minorOf(from)) return undefined;
  const unfinished = findUnfinishedPart(change);
  return unfinished && `the move to ${from} is unfinished, as ${unfinished}; wait for it, and see \`oakum why\``;
}
