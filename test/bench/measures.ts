// What the benchmarks measure with.
import { readdirSync, readFileSync } from "node:fs";

const TICKS_PER_SECOND = 100;

export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
export const median = (values) => percentile(values, 0.5);

export async function secondsFor(work) {
  const startedAtMs = performance.now();
  await work();
  return (performance.now() - startedAtMs) / 1_000;
}

/** Calls `work` with each number below `count`, from `width` workers. */
export async function runConcurrently(count, width, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

export const residentKb = (pid) => Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
export const openFiles = (pid) => readdirSync(`/proc/${pid}/fd`).length;

/**
 * Returns the processor time of a process and of its ended children. Except for this process, running children count
 * too.
 */
export function cpuSeconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");

  // These four fields are utime, stime, cutime and cstime.
  const own = fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? [];
  return pid === process.pid ? own : children.reduce((sum, child) => sum + cpuSeconds(child), own);
}

/** Returns one row of a benchmark's results. `peer` says what the value was compared with. */
export const result = (name, value, unit, peer = "") => ({ name, value, unit, peer });
