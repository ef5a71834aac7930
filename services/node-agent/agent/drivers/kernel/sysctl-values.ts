// Compares a declared value of a sysctl with the one that the kernel prints.
/** The kernel does not say what type a sysctl has, so those that do not hold integers are known by name. */
const TEXTS = /^kernel\.(hostname|domainname|core_pattern|modprobe|poweroff_cmd|hotplug)$/;
const RANGE_LISTS = /^(net\.ipv4\.ip_local_reserved_ports|kernel\.watchdog_cpumask)$/;
const HEX_MASKS = /^net\.core\.(flow_limit_cpu_bitmap|rps_default_mask)$/;
const WORD_SETS = /^net\.ipv4\.tcp_allowed_congestion_control$/;

function wordsOf(text: string): string[] {
  return text.split(/\s+/).filter(Boolean);
}

/**
 * Parses a number as the kernel does: `0x` starts a hexadecimal number, `0` an octal one, and there is no plus sign.
 */
function parseInteger(word: string): bigint | undefined {
  const [, minus, digits] = /^(-?)(0x[0-9a-f]+|0[0-7]*|[1-9]\d*)$/i.exec(word) ?? [];
  if (digits === undefined) return undefined;
  const size = BigInt(digits.replace(/^0(?=\d)/, "0o"));
  return minus ? -size : size;
}

function parseIntegers(text: string): bigint[] | undefined {
  const numbers = wordsOf(text).map(parseInteger);
  return numbers.length > 0 && numbers.every((number) => number !== undefined) ? numbers : undefined;
}

/** Sorts and joins the ranges of a list such as `3,1-2`. */
function normaliseRanges(text: string): string | undefined {
  const ranges: { first: bigint; last: bigint }[] = [];
  for (const part of text === "" ? [] : text.replace(/,$/, "").split(",")) {
    const ends = part.split("-").map(parseInteger);
    const first = ends[0];
    const last = ends.at(-1);
    if (ends.length > 2 || first === undefined || last === undefined || last < first) return undefined;
    ranges.push({ first, last });
  }

  const joined: typeof ranges = [];
  for (const range of ranges.sort((a, b) => Number(a.first - b.first))) {
    const previous = joined.at(-1);
    if (previous === undefined || range.first > previous.last + 1n) joined.push(range);
    else if (range.last > previous.last) previous.last = range.last;
  }
  return joined.map(({ first, last }) => `${first}-${last}`).join(",");
}

/** A mask is hexadecimal without a prefix, in groups of 32 bits. */
function normaliseMask(text: string): string | undefined {
  if (!/^[0-9a-f]{1,8}(,[0-9a-f]{1,8})*$/i.test(text)) return undefined;
  const groups = text.split(",").map((group) => group.padStart(8, "0"));
  return BigInt(`0x${groups.join("")}`).toString();
}

function normaliseWords(text: string): string {
  return [...new Set(wordsOf(text))].sort().join(" ");
}

/** Returns the function that puts a sysctl's values in a comparable form, or undefined if it may hold integers. */
function normaliserOf(name: string): ((text: string) => string | undefined) | undefined {
  if (TEXTS.test(name)) return (text) => text;
  if (RANGE_LISTS.test(name)) return normaliseRanges;
  if (HEX_MASKS.test(name)) return normaliseMask;
  if (WORD_SETS.test(name)) return normaliseWords;
  return undefined;
}

/** Whether writing `wanted` would leave the sysctl as it is. A write of a vector's first numbers leaves the others. */
export function sysctlMatches(name: string, wanted: string, shown: string): boolean {
  if (wanted === shown) return true;
  const normalise = normaliserOf(name);
  if (normalise) return normalise(wanted) !== undefined && normalise(wanted) === normalise(shown);
  const shownNumbers = parseIntegers(shown);
  return parseIntegers(wanted)?.every((number, index) => number === shownNumbers?.[index]) ?? false;
}

/** Returns how many integers the sysctl holds, or undefined if it holds something else. */
export function countIntegers(name: string, shown: string): number | undefined {
  return normaliserOf(name) ? undefined : parseIntegers(shown)?.length;
}

/** Whether the kernel would take the value's first numbers and silently drop the rest. */
export function hasSurplus(name: string, wanted: string, shown: string): boolean {
  const words = wordsOf(wanted);
  const count = countIntegers(name, shown);
  return count !== undefined && words.length > count && parseInteger(words[0] ?? "") !== undefined;
}
