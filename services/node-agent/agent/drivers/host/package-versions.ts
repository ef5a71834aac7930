/** Debian marks a repacked upstream release with a suffix such as `~ds1` or `+dfsg`. */
const REPACK = /^[~+.](ds|dfsg|repack)[\d.]*$/;

/**
 * Whether a package's full version is the wanted one. `1.6.20` accepts any revision and epoch of
 * that release, but never `1.6.200` or `1.6.20~rc1`.
 */
export function satisfies(full: string, wanted: string): boolean {
  const epochOf = (version: string): string | undefined => /^(\d+):/.exec(version)?.[1];
  const wantedEpoch = epochOf(wanted);
  if (wantedEpoch !== undefined && Number(wantedEpoch) !== Number(epochOf(full) ?? 0)) return false;
  const have = full.replace(/^\d+:/, "");
  const want = wanted.replace(/^\d+:/, "");
  const upstream = have.replace(/-[^-]*$/, "");
  return have === want || upstream === want || (upstream.startsWith(want) && REPACK.test(upstream.slice(want.length)));
}

/** dpkg's order of characters: `~` before the end, then letters, then the rest. */
function rank(character: string | undefined): number {
  if (character === undefined) return 0;
  return character === "~" ? -1 : character.charCodeAt(0) + (/[A-Za-z]/.test(character) ? 0 : 256);
}

function compareParts(a: string, b: string): number {
  const left = [...a.matchAll(/(\D*)(\d*)/g)];
  const right = [...b.matchAll(/(\D*)(\d*)/g)];
  for (let at = 0; at < Math.max(left.length, right.length); at++) {
    const [, textA = "", digitsA = ""] = left[at] ?? [];
    const [, textB = "", digitsB = ""] = right[at] ?? [];
    for (let i = 0; i < Math.max(textA.length, textB.length); i++) {
      if (rank(textA[i]) !== rank(textB[i])) return Math.sign(rank(textA[i]) - rank(textB[i]));
    }
    if (BigInt(digitsA) !== BigInt(digitsB)) return BigInt(digitsA) > BigInt(digitsB) ? 1 : -1;
  }
  return 0;
}

function partsOf(version: string): [epoch: string, upstream: string, revision: string] {
  const [, epoch = "", upstream = "", revision = ""] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version) ?? [];
  return [epoch, upstream, revision];
}

/** As dpkg orders them: -1, 0 or 1. rpm differs only where punctuation does. */
export function compareVersions(a: string, b: string): number {
  const right = partsOf(b);
  return partsOf(a).reduce((order, part, at) => order || compareParts(part, right[at] ?? ""), 0);
}

/** Whether going to a wanted version, which may leave its epoch out, would be a downgrade. */
export function isNewer(full: string, wanted: string): boolean {
  return compareVersions(wanted.includes(":") ? full : full.replace(/^\d+:/, ""), wanted) > 0;
}
