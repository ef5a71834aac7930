import { sha256 } from "../../../../../libs/base/digest.js";

export type IdRange = Readonly<{ min: number; max: number }>;

export type IdSituation = Readonly<{
  range: IdRange;
  /** The ids of the host's accounts, or of its groups. */
  assigned: readonly number[];
  /** The ids that own something, or that a removed account had. */
  used: ReadonlySet<number>;
  /** This is false if there may be more such ids. */
  isComplete: boolean;
}>;

/** Yields the ids that a new account or group may get, the best first. */
export function* freeIds(name: string, { range, assigned, used, isComplete }: IdSituation): Generator<number> {
  const { min, max } = range;
  const size = max - min + 1;
  const highest = Math.max(min - 1, ...assigned.filter((id) => min <= id && id <= max));
  // useradd counts upwards, so files that were not looked at most likely belong to the ids just above the highest.
  // After an incomplete search, the name therefore picks an id in the upper half of the range.
  const nameHash = Number.parseInt(sha256(name).slice(0, 8), 16);
  const first = isComplete ? highest + 1 : max - (nameHash % Math.ceil(size / 2));

  for (let offset = 0; offset < size; offset++) {
    const id = min + ((first - min + offset) % size);
    if (!used.has(id) && !assigned.includes(id)) yield id;
  }
}
