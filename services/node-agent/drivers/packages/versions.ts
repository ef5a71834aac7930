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
  const [have, want] = [full.replace(/^\d+:/, ""), wanted.replace(/^\d+:/, "")];
  const upstream = have.replace(/-[^-]*$/, "");
  return have === want || upstream === want || (upstream.startsWith(want) && REPACK.test(upstream.slice(want.length)));
}
