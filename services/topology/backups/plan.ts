import type { Pass } from "../pass.js";

export function planBackups(_pass: Pass): void {}

/** Returns whether a restore is under way, and then nothing else is planned. */
export function planRestore(_pass: Pass): boolean {
  return false;
}
