// Decides when a member of etcd is full. The agent that makes room and the planner that asks for it must agree on that.

import type { EtcdMemberUsage } from "../../api/index.js";
import { MIB } from "../../api/units.js";

type Usage = Pick<EtcdMemberUsage, "sizeBytes" | "quotaBytes">;

/** The alarm that etcd raises at its quota. */
export const NOSPACE = "NOSPACE";
export const QUOTA_FLAG = "quota-backend-bytes";

/** The start of the error of a recovery that has done all it can. A retry helps only after something has changed. */
export const DOES_NOT_FIT = "its data does not fit: ";

/** With less of the quota free than this, the first writes after an alarm would raise it again. */
const MIN_FREE_PERCENT = 5;

export function hasRoom({ sizeBytes, quotaBytes }: Usage): boolean {
  return quotaBytes === 0 || sizeBytes <= quotaBytes * (1 - MIN_FREE_PERCENT / 100);
}

export function describeUsage({ sizeBytes, quotaBytes }: Usage): string {
  const inMib = (bytes: number): string => `${Number((bytes / MIB).toFixed(1))} MiB`;
  return `${inMib(sizeBytes)} ${quotaBytes === 0 ? "with no quota" : `of a quota of ${inMib(quotaBytes)}`}`;
}
