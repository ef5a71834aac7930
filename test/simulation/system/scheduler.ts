// Time, chance and processes, all made up. Each timer belongs to the process that set it. So a process has a clock of
// its own, and one that is killed stops where it is, with none of its clean-up run.
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";

const START_MS = Date.UTC(2030, 0);
const RealDate = Date;
const precedes = (a, b) => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

export class Process {
  alive = true;
  skewMs = 0;
  cutOffUntilMs = 0;
  onDeath = new Set();

  constructor(name) {
    this.name = name;
  }

  kill() {
    this.alive = false;
    for (const tell of [...this.onDeath]) tell();
  }
}

export class Scheduler {
  nowMs = 0;
  current = new Process("outside");
  /** The first thing that went wrong. */
  failure;
  #heap = [];
  #made = 0;

  /** Takes over this thread's clocks, timers and chance, for good. */
  constructor(dice) {
    const now = () => START_MS + this.nowMs + this.current.skewMs;
    function FakeDate(...parts) {
      return parts.length > 0 ? new RealDate(...parts) : new RealDate(now());
    }
    Object.assign(FakeDate, { now, parse: RealDate.parse, UTC: RealDate.UTC, prototype: RealDate.prototype });
    globalThis.Date = FakeDate;
    globalThis.setTimeout = (act, delayMs) => this.after(Math.max(1, Math.ceil(delayMs) || 1), this.current, act);
    globalThis.clearTimeout = (timer) => timer && (timer.act = undefined);
    performance.now = () => this.nowMs;
    Math.random = () => dice.below(2 ** 30) / 2 ** 30;
    const hex = (digits) => Array.from({ length: digits }, () => dice.below(16).toString(16)).join("");
    crypto.randomUUID = () => [8, 4, 4, 4, 12].map(hex).join("-");
    syncBuiltinESMExports();
  }

  after(delayMs, process, act) {
    const heap = this.#heap;
    const timer = { atMs: this.nowMs + delayMs, order: this.#made++, process, act };
    let at = heap.length;
    for (; at > 0 && precedes(timer, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = timer;
    return timer;
  }

  /** Resolves to whether `isDone` came true within the time. */
  async run(forMs, isDone = () => false) {
    const untilMs = this.nowMs + forMs;
    while (this.#heap[0]?.atMs <= untilMs) {
      const { atMs, process, act } = this.#takeFirst();
      if (!act || !process.alive) continue;
      this.nowMs = atMs;
      this.current = process;
      act();
      // Every promise that can go on does, still as that process.
      await new Promise(setImmediate);
      if (this.failure) throw this.failure;
      if (isDone()) return true;
    }
    this.nowMs = untilMs;
    return isDone();
  }

  #takeFirst() {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop();
    let at = 0;
    for (let child = 1; child < heap.length; [at, child] = [child, child * 2 + 1]) {
      if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
      if (!precedes(heap[child], last)) break;
      heap[at] = heap[child];
    }
    if (heap.length > 0) heap[at] = last;
    return first;
  }
}
