import { type Kind, keyOf, kinds } from "../../../../../libs/api/kinds.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import type { Combined } from "../steps/decision.js";

/** The alphabet has no vowels, so that no suffix spells a word. */
const ALPHABET = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH = 5;
/** With a dash and the suffix, a name is at most 63 characters long. */
const MAX_STEM_LENGTH = 57;

/** Tells whether a name is neither stored nor about to be made by the plan so far. */
export function freeNameTest({ snapshot }: Facts, kind: Kind, soFar: Combined): (name: string) => boolean {
  const written = soFar.writes.filter((write) => write.kind === kind).map(({ resource }) => resource);
  const planned = kind === kinds.machine ? soFar.createMachines : written;
  const plannedNames = new Set(planned.map(({ metadata }) => metadata.name));
  return (name) => !plannedNames.has(name) && !snapshot.isNameTaken(kind, name);
}

function suffixOf(seed: string): string {
  const bytes = Buffer.from(sha256(seed), "hex").subarray(0, SUFFIX_LENGTH);
  return [...bytes].map((byte) => ALPHABET[byte % ALPHABET.length]).join("");
}

/**
 * The first free names of a fixed series, like `shop-front-x7k2m`. Nothing is random, so `oakum plan` shows the real
 * names, and a plan that is made again after a crash asks for the same machines.
 */
export function chooseNames(
  { cluster }: Facts,
  group: GroupFacts,
  series: Readonly<{ seed: string; amount: number; isFree(name: string): boolean }>,
): string[] {
  const stem = `${cluster.metadata.name}-${group.name}`.slice(0, MAX_STEM_LENGTH).replace(/-+$/, "");
  const seed = `${keyOf(cluster.metadata)}/${group.name}/${series.seed}`;
  const names = new Set<string>();
  for (let ordinal = 0; names.size < series.amount; ordinal++) {
    const name = `${stem}-${suffixOf(`${seed}/${ordinal}`)}`;
    if (series.isFree(name)) names.add(name);
  }
  return [...names];
}
