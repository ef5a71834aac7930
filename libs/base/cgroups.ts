import { existsSync } from "node:fs";

export const CGROUP_ROOT = "/sys/fs/cgroup";

/** Returns this machine's version of cgroups. A hybrid system has its controllers on version 1, so it counts as 1. */
export function cgroupVersion(): 1 | 2 {
  return existsSync(`${CGROUP_ROOT}/cgroup.controllers`) ? 2 : 1;
}
