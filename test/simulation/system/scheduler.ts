// Simulated time, randomness and processes. Each timer belongs to the process that set it. A process can therefore have
// a clock of its own, and one that is killed stops where it is, with none of its clean-up run.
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
    for (const listener of [...this.onDeath]) listener();
  }
}

export class Scheduler {
  nowMs = 0;
  current = new Process("outside");
  /** The first thing that went wrong. */
  failure;
  /** The pending timers, as a binary heap with the earliest first. */
  #heap = [];
  #timerCount = 0;

  /** Takes over this thread's clocks, timers and random numbers, and never gives them back. */
  constructor(dice) {
    const now = () => START_MS + this.nowMs + this.current.skewMs;
    function FakeDate(...parts) {
      return parts.length > 0 ? new RealDate(...parts) : new RealDate(now());
    }
    Object.assign(FakeDate, { now, parse: RealDate.parse, UTC: RealDate.UTC, prototype: RealDate.prototype });
    globalThis.Date = FakeDate;
    globalThis.setTimeout = (act, delayMs) => this.after(Math.max(1, Math.ceil(delayMs) || 1), this.current, act);
    globalThis.clearTimeout = (timer) => {
      if (timer) timer.act = undefined;
    };
    performance.now = () => this.nowMs;
    Math.random = () => dice.below(2 ** 30) / 2 ** 30;
    const hex = (digits) => Array.from({ length: digits }, () => dice.below(16).toString(16)).join("");
    crypto.randomUUID = () => [8, 4, 4, 4, 12].map(hex).join("-");
    syncBuiltinESMExports();
  }

  /** Runs `act` as a process after a delay, unless that process has died by then. */
  after(delayMs, process, act) {
    const heap = this.#heap;
    const timer = { atMs: this.nowMs + delayMs, order: this.#timerCount++, process, act };
    let index = heap.length;
    while (index > 0) {
      const parent = Math.floor((index - 1) / 2);
      if (!precedes(timer, heap[parent])) break;
      heap[index] = heap[parent];
      index = parent;
    }
    heap[index] = timer;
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
      // This lets every promise that can continue do so, while that process is still the current one.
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
    if (heap.length === 0) return first;
    let index = 0;
    while (index * 2 + 1 < heap.length) {
      let child = index * 2 + 1;
      if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
      if (!precedes(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = last;
    return first;
  }
}
