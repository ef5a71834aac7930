import { compareText } from "../../base/order.js";

const FORM =
  /^(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})(?:-([0-9A-Za-z.-]{1,60}))?(?:\+([0-9A-Za-z.-]{1,60}))?$/;

export const withoutV = (version: string): string => version.replace(/^v(?=\d)/i, "");
export const isVersion = (text: string): boolean => FORM.test(text);

/** Counts on across majors, so that a new major is never the next minor. */
export function minorOf(version: string): number {
  const [, major, minor] = FORM.exec(version) ?? [];
  return Number(major) * 100_000 + Number(minor);
}

/** Undefined if two words differ and `wordsCount` is false. */
function compareIdentifiers(a: string, b: string, wordsCount: boolean): number | undefined {
  const [left, right] = [a, b].map((text) => (text === "" ? [] : text.split("."))) as [string[], string[]];
  for (const [at, x] of left.entries()) {
    const y = right[at];
    if (y === undefined) break;
    const xIsNumber = /^\d+$/.test(x);
    const yIsNumber = /^\d+$/.test(y);
    if (x === y || (xIsNumber && yIsNumber && Number(x) === Number(y))) continue;
    if (xIsNumber && yIsNumber) return Math.sign(Number(x) - Number(y));
    if (!wordsCount) return undefined;
    return xIsNumber === yIsNumber ? compareText(x, y) : xIsNumber ? -1 : 1;
  }
  return Math.sign(left.length - right.length);
}

/** As semantic versions, and then by the numbers in their build tags. Builds that differ in words have no order: 0. */
export function compareVersions(a: string, b: string): number {
  const [, , , patchA, preA, buildA = ""] = FORM.exec(a) ?? [];
  const [, , , patchB, preB, buildB = ""] = FORM.exec(b) ?? [];
  const pre = preA && preB ? compareIdentifiers(preA, preB, true) : Number(!preA) - Number(!preB);
  return Math.sign(
    minorOf(a) - minorOf(b) || Number(patchA) - Number(patchB) || pre || compareIdentifiers(buildA, buildB, false) || 0,
  );
}

/** Whether getting from one to the other is a step up, which one between unordered builds is. */
export const isBehind = (version: string, other: string): boolean =>
  version !== other && compareVersions(version, other) <= 0;

export const lowest = (versions: readonly string[]): string | undefined => [...versions].sort(compareVersions)[0];
export const highest = (versions: readonly string[]): string | undefined => [...versions].sort(compareVersions).at(-1);

/** How many minors a kubelet may be behind an API server. */
export const skewUnder = (controlPlane: string): number => (minorOf(controlPlane) < minorOf("1.28.0") ? 2 : 3);

export function isWithinSkew(worker: string, controlPlane: string): boolean {
  const behind = minorOf(controlPlane) - minorOf(worker);
  return behind >= 0 && behind <= skewUnder(controlPlane);
}
