// Parses and orders versions of Kubernetes.
import { compareText } from "../../base/order.js";

const VERSION_FORM =
  /^(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})(?:-([0-9A-Za-z.-]{1,60}))?(?:\+([0-9A-Za-z.-]{1,60}))?$/;

export const withoutV = (version: string): string => version.replace(/^v(?=\d)/i, "");
export const isVersion = (text: string): boolean => VERSION_FORM.test(text);

/** Returns a number that orders minors. Majors are far apart in it, so that a new major is never the next minor. */
export function minorOf(version: string): number {
  const [, major, minor] = VERSION_FORM.exec(version) ?? [];
  return Number(major) * 100_000 + Number(minor);
}

const isNumeric = (identifier: string): boolean => /^\d+$/.test(identifier);

/** As in semantic versions, numbers are compared as numbers, and come before words. */
function compareIdentifier(a: string, b: string): number {
  if (isNumeric(a) && isNumeric(b)) return Number(a) - Number(b);
  if (isNumeric(a)) return -1;
  return isNumeric(b) ? 1 : compareText(a, b);
}

/** Compares two tags such as `rc.1` by their first identifiers that differ, and then by their lengths. */
function compareTags(a: string, b: string, compareDiffering: (a: string, b: string) => number): number {
  const left = a === "" ? [] : a.split(".");
  const right = b === "" ? [] : b.split(".");
  for (const [index, identifier] of left.entries()) {
    const other = right[index];
    if (other !== undefined && compareIdentifier(identifier, other) !== 0) return compareDiffering(identifier, other);
  }
  return left.length - right.length;
}

/** A release, which has no such tag, comes after its pre-releases. */
function comparePreReleases(a: string, b: string): number {
  if (a === b) return 0;
  if (a === "") return 1;
  return b === "" ? -1 : compareTags(a, b, compareIdentifier);
}

/** Builds that first differ in a word, and not in a number, have no order. */
function compareBuilds(a: string, b: string): number {
  return compareTags(a, b, (x, y) => (isNumeric(x) && isNumeric(y) ? compareIdentifier(x, y) : 0));
}

/** Compares as semantic versions, and then by the numbers in their build tags. It returns -1, 0 or 1. */
export function compareVersions(a: string, b: string): number {
  const [patchA, preReleaseA = "", buildA = ""] = VERSION_FORM.exec(a)?.slice(3) ?? [];
  const [patchB, preReleaseB = "", buildB = ""] = VERSION_FORM.exec(b)?.slice(3) ?? [];
  return Math.sign(
    minorOf(a) - minorOf(b) ||
      Number(patchA) - Number(patchB) ||
      comparePreReleases(preReleaseA, preReleaseB) ||
      compareBuilds(buildA, buildB),
  );
}

/**
 * Whether going from `version` to `other` is an upgrade. A move between two builds that have no order counts as one.
 */
export const isBehind = (version: string, other: string): boolean =>
  version !== other && compareVersions(version, other) <= 0;

export const lowest = (versions: readonly string[]): string | undefined => [...versions].sort(compareVersions)[0];
export const highest = (versions: readonly string[]): string | undefined => [...versions].sort(compareVersions).at(-1);

/** Returns how many minors a kubelet may be behind an API server of this version. */
export const skewUnder = (controlPlane: string): number => (minorOf(controlPlane) < minorOf("1.28.0") ? 2 : 3);

export function isWithinSkew(worker: string, controlPlane: string): boolean {
  const behind = minorOf(controlPlane) - minorOf(worker);
  return behind >= 0 && behind <= skewUnder(controlPlane);
}
