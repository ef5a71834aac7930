import { compareVersions, minorOf, skewUnder } from "./versions.js";

/** The control plane's steps: the last listed version of each minor on the way, then the target. */
export function controlPlaneSteps(
  from: string,
  target: string,
  listed: readonly string[],
): string[] | { problem: string } {
  if (from === target) return [];
  if (compareVersions(target, from) < 0)
    return { problem: `${target} is lower than ${from}, and Kubernetes cannot be downgraded` };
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

/** Where workers must stop on the way, because the control plane's next step would leave them too far behind. */
export function workerStops(oldestWorker: string, controlPlane: string, steps: readonly string[]): string[] {
  const stops: string[] = [];
  for (const [at, next] of steps.entries()) {
    if (minorOf(next) - minorOf(stops.at(-1) ?? oldestWorker) > skewUnder(next))
      stops.push(steps[at - 1] ?? controlPlane);
  }
  return stops;
}

/** A version of each minor between two, both left out: the last of `known` in that minor, or else its first release. */
export function minorsBetween(from: string, to: string, known: readonly string[]): string[] {
  const [major, first] = from.split(".").map(Number) as [number, number];
  if (!to.startsWith(`${major}.`)) return [];
  const steps: string[] = [];
  for (let minor = first + 1; minorOf(`${major}.${minor}.0`) < minorOf(to); minor++)
    steps.push(known.findLast((version) => version.startsWith(`${major}.${minor}.`)) ?? `${major}.${minor}.0`);
  return steps;
}

export type VersionChange = Readonly<{
  from: string;
  to: string;
  listed: readonly string[];
  /** `statusVersion` is undefined until it has come up. */
  controlPlane: Readonly<{ specVersion: string; statusVersion: string | undefined }> | undefined;
  /** Of the groups that follow the cluster's version, and of their machines. */
  workerVersions: readonly string[];
  owedHooks: readonly string[];
  /** The highest version that any machine has been given, where that is known. */
  highestTaken?: string | undefined;
}>;

export function unlisted(version: string, listed: readonly string[]): string | undefined {
  return listed.length === 0 || listed.includes(version)
    ? undefined
    : `${version} is not among the class's versions: ${listed.join(", ")}`;
}

/** Why a cluster may not be moved to another version now, if it may not. */
export function objectionTo({
  from,
  to,
  listed,
  controlPlane,
  workerVersions,
  owedHooks,
  highestTaken,
}: VersionChange): string | undefined {
  if (from === to || unlisted(to, listed)) return unlisted(to, listed);
  if (compareVersions(to, from) < 0) {
    // A change that no machine has taken can be withdrawn.
    if (highestTaken !== undefined && compareVersions(highestTaken, to) <= 0) return undefined;
    return `${to} is lower than ${highestTaken ?? from}, which machines have taken, and Kubernetes cannot be downgraded`;
  }
  const steps = controlPlaneSteps(from, to, listed);
  if ("problem" in steps) return steps.problem;
  // A fix for the minor that is being rolled out must not have to wait for the rollout.
  if (minorOf(to) === minorOf(from)) return undefined;

  const unfinished = (what: string): string =>
    `the move to ${from} is unfinished, as ${what}; wait for it, and see \`oakum why\``;
  if (controlPlane && controlPlane.statusVersion === undefined)
    return unfinished("the control plane is still coming up");
  if (controlPlane && (controlPlane.specVersion !== from || controlPlane.statusVersion !== from)) {
    return unfinished(`the control plane is on ${controlPlane.statusVersion}`);
  }
  const behind = workerVersions.find((version) => version !== from);
  if (behind) return unfinished(`workers are on ${behind}`);
  return owedHooks.includes("AfterClusterUpgrade")
    ? unfinished("the hook AfterClusterUpgrade has not agreed")
    : undefined;
}
