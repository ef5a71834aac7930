// What clients saw while faults were made, and the promises that it is checked against.
//
// A write is `{ names, mark, generation }`: one apply that puts a mark of its own into several resources. It has a
// generation if it was acknowledged. A watch is a list of `{ revision, changes: [{ name, generation, mark }] }`.
import { isDeepStrictEqual } from "node:util";

/** Returns the changes of a spec in a watch, each with its revision and the generation before it. */
function editsOf(watch) {
  const latestGenerations = new Map();
  const edits = [];
  for (const { revision, changes } of watch) {
    for (const change of changes) {
      const previous = latestGenerations.get(change.name) ?? 0;
      latestGenerations.set(change.name, change.generation);
      // A change of the status alone keeps the generation.
      if (change.generation !== previous) edits.push({ ...change, revision, previous });
    }
  }
  return edits;
}

const labelOf = ({ name, generation, mark }) => `${name} ${generation} ${mark}`;

/** Each function checks one promise against one watch, and returns a description of each violation. */
const PROMISES = {
  ordered: ({ watch }) =>
    watch.flatMap(({ revision }, index) =>
      index > 0 && revision <= watch[index - 1].revision
        ? `revision ${revision} after ${watch[index - 1].revision}`
        : [],
    ),

  "without holes": ({ edits }) =>
    edits.flatMap(({ name, generation, previous }) =>
      generation === previous + 1 ? [] : `${name} went from generation ${previous} to ${generation}`,
    ),

  whole({ edits, writes }) {
    const byMark = new Map(writes.map((write) => [write.mark, write]));
    const seen = new Set(edits.map(({ name, mark, revision }) => `${name} ${mark} ${revision}`));
    return edits.flatMap(({ mark, revision }) =>
      (byMark.get(mark)?.names ?? []).flatMap((name) =>
        seen.has(`${name} ${mark} ${revision}`) ? [] : `revision ${revision} lacks ${name}`,
      ),
    );
  },

  "nothing invented"({ edits, writes }) {
    const unmatched = new Set(writes.flatMap(({ names, mark }) => names.map((name) => `${name} ${mark}`)));
    return edits.flatMap(({ name, mark }) =>
      unmatched.delete(`${name} ${mark}`) ? [] : `${name} got ${mark} more often than it was sent`,
    );
  },

  "acknowledged writes stay"({ edits, writes }) {
    const seen = new Set(edits.map(labelOf));
    return writes
      .filter(({ generation }) => generation !== undefined)
      .flatMap(({ names, ...write }) => names.map((name) => labelOf({ ...write, name })))
      .flatMap((label) => (seen.has(label) ? [] : `${label} is missing`));
  },

  "ends at what is stored"({ edits, stored }) {
    const last = new Map(edits.map((edit) => [edit.name, labelOf(edit)]));
    const kept = new Map(stored.map((resource) => [resource.name, labelOf(resource)]));
    return [...new Set([...last.keys(), ...kept.keys()])].flatMap((name) =>
      last.get(name) === kept.get(name) ? [] : `it saw ${last.get(name)}, and ${kept.get(name)} is stored`,
    );
  },

  // Only this check sees a missed change of a status. Watches may stop at different points.
  "the same for all"({ watch, watches }) {
    const [other] = Object.values(watches);
    const differing = watch.find((message, index) => index < other.length && !isDeepStrictEqual(message, other[index]));
    return differing ? [`it differs from the first watch at revision ${differing.revision}`] : [];
  },
};

/** Returns each broken promise, as `WATCH: PROMISE: how`. */
export function brokenPromises({ writes, watches, stored }) {
  return Object.entries(watches).flatMap(([name, watch]) => {
    const given = { writes, watches, stored, watch, edits: editsOf(watch) };
    return Object.entries(PROMISES).flatMap(([promise, check]) =>
      check(given).map((how) => `${name}: ${promise}: ${how}`),
    );
  });
}
