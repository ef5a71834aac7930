/** Debian marks a repacked upstream release with a suffix such as `~ds1` or `+dfsg`. */
const REPACK_SUFFIX = /^[~+.](ds|dfsg|repack)[\d.]*$/;
const EPOCH = /^(\d+):/;

function withoutEpoch(version: string): string {
  return version.replace(EPOCH, "");
}

/**
 * Whether a package's full version is the wanted one. `1.6.20` accepts any revision and epoch of that release, but
 * never `1.6.200` or `1.6.20~rc1`.
 */
export function satisfies(full: string, wanted: string): boolean {
  const wantedEpoch = EPOCH.exec(wanted)?.[1];
  const fullEpoch = EPOCH.exec(full)?.[1] ?? "0";
  if (wantedEpoch !== undefined && Number(wantedEpoch) !== Number(fullEpoch)) return false;

  const version = withoutEpoch(full);
  const wantedVersion = withoutEpoch(wanted);
  const upstream = version.replace(/-[^-]*$/, "");
  if (version === wantedVersion || upstream === wantedVersion) return true;
  return upstream.startsWith(wantedVersion) && REPACK_SUFFIX.test(upstream.slice(wantedVersion.length));
}

/** dpkg sorts `~` first, then the end of the text, then letters, and then all other characters. */
function rankOf(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === "~") return -1;
  const code = character.charCodeAt(0);
  return /[A-Za-z]/.test(character) ? code : code + 256;
}

function compareNonDigits(a: string, b: string): number {
  for (let index = 0; index < Math.max(a.length, b.length); index++) {
    const difference = rankOf(a[index]) - rankOf(b[index]);
    if (difference !== 0) return Math.sign(difference);
  }
  return 0;
}

function compareDigits(a: string, b: string): number {
  return Math.sign(Number(BigInt(a) - BigInt(b)));
}

/** Compares one part of two versions, as alternating runs of other characters and of digits. */
function compareParts(a: string, b: string): number {
  const runsOfA = [...a.matchAll(/(\D*)(\d*)/g)];
  const runsOfB = [...b.matchAll(/(\D*)(\d*)/g)];
  for (let index = 0; index < Math.max(runsOfA.length, runsOfB.length); index++) {
    const [, textA = "", digitsA = ""] = runsOfA[index] ?? [];
    const [, textB = "", digitsB = ""] = runsOfB[index] ?? [];
    const order = compareNonDigits(textA, textB) || compareDigits(digitsA, digitsB);
    if (order !== 0) return order;
  }
  return 0;
}

function splitVersion(version: string): { epoch: string; upstream: string; revision: string } {
  const [, epoch = "", upstream = "", revision = ""] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version) ?? [];
  return { epoch, upstream, revision };
}

/** Returns -1, 0 or 1, in dpkg's order. rpm's order differs only where the punctuation does. */
export function compareVersions(a: string, b: string): number {
  const left = splitVersion(a);
  const right = splitVersion(b);
  return (
    compareParts(left.epoch, right.epoch) ||
    compareParts(left.upstream, right.upstream) ||
    compareParts(left.revision, right.revision)
  );
}

/** Whether going from `full` to a wanted version, which may leave its epoch out, would be a downgrade. */
export function isNewer(full: string, wanted: string): boolean {
  return compareVersions(wanted.includes(":") ? full : withoutEpoch(full), wanted) > 0;
}
