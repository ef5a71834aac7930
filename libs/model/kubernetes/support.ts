// Which minors of Kubernetes oakum supports, and what each needs of a node.
import { minorOf } from "./versions.js";

type NodeRequirements = Readonly<{
  /** The oldest series that containerd's own table of releases names for the minor. */
  containerd: string;
  cgroupV1: boolean;
}>;

/** Patch releases of containerd are not compared, because distributions fix an old one and keep its number. */
export const SUPPORTED_MINORS: readonly (NodeRequirements & Readonly<{ minor: string }>)[] = [
  { minor: "1.30", containerd: "1.6", cgroupV1: true },
  { minor: "1.31", containerd: "1.6", cgroupV1: true },
  { minor: "1.32", containerd: "1.6", cgroupV1: true },
  { minor: "1.33", containerd: "1.6", cgroupV1: true },
  { minor: "1.34", containerd: "1.6", cgroupV1: true },
  { minor: "1.35", containerd: "1.7", cgroupV1: false },
  { minor: "1.36", containerd: "2.2", cgroupV1: false },
  { minor: "1.37", containerd: "2.2", cgroupV1: false },
];

/**
 * The versions of containerd below which a kubelet does not start at all. From 1.26 it speaks only version 1 of the
 * runtime interface, and from 1.38 it asks the runtime for the cgroup driver, which containerd 1 cannot answer.
 */
const CONTAINERD_TO_START = [
  { minor: "1.26", containerd: "1.6" },
  { minor: "1.38", containerd: "2.0" },
];

/** What a node runs on. Zero and the empty string mean that it is not known, which is never held against a node. */
export type NodePlatform = Readonly<{ cgroupVersion: number; containerdVersion: string }>;

/** `cause` is a clause that starts with "Kubernetes", and is the same for all nodes that have the same fault. */
export type Obstacle = Readonly<{ part: "cgroup" | "containerd" | "minor"; cause: string; remedy: string }>;

/** Orders `1.7`, `1.7.24~ds1` and the like by their first two numbers. It is NaN for any other text. */
const seriesOf = (version: string): number => minorOf(`${/^\d+\.\d+/.exec(version)?.[0]}.0`);

/** Returns the last row that is not newer than the version, so that a minor past the table's end gets its last row. */
function rowFor<Row extends Readonly<{ minor: string }>>(rows: readonly Row[], version: string): Row | undefined {
  return rows.findLast(({ minor }) => seriesOf(minor) <= seriesOf(version));
}

function cgroupObstacle(version: string, { cgroupVersion }: NodePlatform): Obstacle | undefined {
  if (cgroupVersion !== 1 || rowFor(SUPPORTED_MINORS, version)?.cgroupV1 !== false) return undefined;
  return {
    part: "cgroup",
    cause: `Kubernetes ${version} needs cgroup v2, not v1`,
    remedy: "boot with systemd.unified_cgroup_hierarchy=1, or use a newer operating system",
  };
}

function containerdObstacle(
  version: string,
  { containerdVersion }: NodePlatform,
  needed: string | undefined,
): Obstacle | undefined {
  const isTooOld = needed !== undefined && seriesOf(containerdVersion) < seriesOf(needed);
  if (!isTooOld) return undefined;
  return {
    part: "containerd",
    cause: `Kubernetes ${version} needs containerd ${needed} or later, not ${containerdVersion}`,
    remedy: `set containerRuntime.version to a release of ${needed} or later`,
  };
}

/** Returns why a kubelet of this version would not start on a node, or undefined if it would. */
export function whyCannotRun(version: string, platform: NodePlatform): Obstacle | undefined {
  const needed = rowFor(CONTAINERD_TO_START, version)?.containerd;
  return cgroupObstacle(version, platform) ?? containerdObstacle(version, platform, needed);
}

/**
 * This is stricter than `whyCannotRun`: a node that works is not moved to a pairing that containerd does not support.
 */
export function upgradeObstacles(version: string, platform: NodePlatform): Obstacle[] {
  const needed = (rowFor(SUPPORTED_MINORS, version) ?? rowFor(CONTAINERD_TO_START, version))?.containerd;
  const obstacles = [cgroupObstacle(version, platform), containerdObstacle(version, platform, needed)];
  return obstacles.filter((obstacle) => obstacle !== undefined);
}

export function isNewerThanSupported(version: string): boolean {
  return SUPPORTED_MINORS.every(({ minor }) => seriesOf(minor) < seriesOf(version));
}

/** Returns undefined for a version of a supported minor. */
export function whyUnsupported(version: string): Obstacle | undefined {
  if (SUPPORTED_MINORS.some(({ minor }) => seriesOf(minor) === seriesOf(version))) return undefined;
  const range = `${SUPPORTED_MINORS[0]?.minor} to ${SUPPORTED_MINORS.at(-1)?.minor}`;
  return {
    part: "minor",
    cause: `Kubernetes ${version} is outside the minors that this oakum supports, ${range}`,
    remedy: isNewerThanSupported(version) ? "upgrade oakum first" : "move to a supported minor",
  };
}

/**
 * Returns the version in a kubelet's name for its runtime, such as `containerd://2.1.9`. It is empty for other
 * runtimes.
 */
export function containerdVersionIn(runtime: string): string {
  return /^containerd:\/\/v?(\d+\.\d+(?:\.\d+)?)/.exec(runtime)?.[1] ?? "";
}

/** Every join and upgrade names containerd's socket. An older agent reports no runtime, which counts as containerd. */
export const isOtherRuntime = (runtime: string): boolean => runtime !== "" && !runtime.startsWith("containerd://");
