// Counts the work that a class's schemas, patches and expressions cause, so that admission can stop what is too costly.
// The count depends on the input alone, so `oakum validate` and the server come to the same verdict on any machine.
import { setImmediate } from "node:timers/promises";

/** A step is about what one operator of an expression costs. Text is much cheaper to handle than values are. */
const CHARACTERS_PER_STEP = 16;

/** This is set only while `fitsCost` runs. It is global because the libraries in between cannot pass it along. */
let stepsLeft: number | undefined;
let stepsEverSpent = 0;

export const isMetered = (): boolean => stepsLeft !== undefined;

/** Spends steps. It throws once the limit is passed, and at every later call. Outside `fitsCost`, all work is free. */
export function charge(steps: number): void {
  if (stepsLeft === undefined) return;
  stepsLeft -= steps;
  stepsEverSpent += steps;
  if (stepsLeft < 0) throw new Error("it is too costly to work out");
}

export const stepsForText = (characters: number): number => Math.ceil(characters / CHARACTERS_PER_STEP);

/** Returns the steps that it takes to copy or compare plain data. */
export function stepsForData(value: unknown): number {
  if (typeof value === "string") return 1 + stepsForText(value.length);
  if (typeof value !== "object" || value === null) return 1;
  let steps = 1;
  for (const item of Object.values(value)) steps += stepsForData(item);
  return steps;
}

/** Charges for going through the data `times` times. */
export function chargeData(value: unknown, times = 1): void {
  if (isMetered()) charge(stepsForData(value) * times);
}

/** RE2 writes each counted repetition out, and allows nested ones to multiply up to this. */
const MAX_REPETITIONS = 1_000;

/** Returns an upper estimate of the size of the program that a regular expression compiles to. */
export function patternSize(pattern: string): number {
  let size = pattern.length;
  let copies = 1;
  for (const [, group, min = "", max = ""] of pattern.matchAll(/(\)?)\{(\d{1,4})(?:,(\d{0,4}))?\}/g)) {
    const repetitions = Math.max(1, Number(max || min));
    if (group) copies = Math.min(MAX_REPETITIONS, copies * repetitions);
    else size += repetitions;
  }
  return size * copies;
}

/**
 * Runs `work`, which must be synchronous, and returns whether it took at most `limit` steps. Work that takes more is
 * cut off.
 */
export function fitsCost(limit: number, work: () => void): boolean {
  const isUsedUp = (): boolean => stepsLeft !== undefined && stepsLeft < 0;
  stepsLeft = limit;
  try {
    work();
    return !isUsedUp();
  } catch (error) {
    if (isUsedUp()) return false;
    throw error;
  } finally {
    stepsLeft = undefined;
  }
}

const STEPS_PER_RESOURCE = 1_000;
const STEPS_BETWEEN_PAUSES = 100_000;

/** Lets the server answer other calls while it goes through many resources, each of which is within its limits. */
export class Pacer {
  #pauseAt = stepsEverSpent + STEPS_BETWEEN_PAUSES;

  /**
   * Call this once for each resource. It yields to the event loop when enough work has been done since the last time.
   */
  async giveWay(): Promise<void> {
    this.#pauseAt -= STEPS_PER_RESOURCE;
    if (stepsEverSpent < this.#pauseAt) return;
    await setImmediate();
    this.#pauseAt = stepsEverSpent + STEPS_BETWEEN_PAUSES;
  }
}
