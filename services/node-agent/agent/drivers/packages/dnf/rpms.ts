// How rpms are named, and which are installed.
import { run } from "../../../../../../libs/base/programs.js";
import { compareVersions } from "../../host/package-versions.js";

/** `version` is `EPOCH:VERSION-RELEASE`. An epoch of zero is left out, as users leave it out. */
export type Rpm = Readonly<{ name: string; version: string; arch: string }>;

/** The 32-bit architectures whose packages can be installed beside the host's own. */
const FOREIGN_ARCH = /^(i[3-6]86|armv7hl)$/;

/** A profile may name an architecture as rpm does, `glibc.i686`, or as apt does, `glibc:i386`. */
const ARCH_SUFFIX = /^(.+)(?:\.(i686|armv7hl|x86_64|aarch64|noarch)|:(\w+))$/;
const RPM_ARCH_OF: ReadonlyMap<string, string> = new Map([
  ["i386", "i686"],
  ["armhf", "armv7hl"],
  ["amd64", "x86_64"],
  ["arm64", "aarch64"],
  ["all", "noarch"],
]);

export const NATIVE_ARCH = process.arch === "arm64" ? "aarch64" : "x86_64";

/** Returns the key by which oakum knows a package: its name, with a foreign architecture added as apt would add it. */
export function keyOf({ name, arch }: Pick<Rpm, "name" | "arch">): string {
  return FOREIGN_ARCH.test(arch) ? `${name}:${arch}` : name;
}

/** Returns the key of a name as a profile spells it. */
export function keyOfDeclared(declared: string): string {
  const [, name, rpmArch, aptArch = ""] = ARCH_SUFFIX.exec(declared) ?? [];
  if (name === undefined) return declared;
  const arch = rpmArch ?? RPM_ARCH_OF.get(aptArch) ?? aptArch;
  return arch === NATIVE_ARCH || arch === "noarch" ? name : `${name}:${arch}`;
}

/** Removes the architecture from a key. */
export function nameOf(key: string): string {
  return key.replace(/:.*/, "");
}

/** Spells a key as dnf does. */
export function argumentOf(key: string): string {
  return key.replace(":", ".");
}

/** Returns an argument for dnf that can mean only this package. */
export function exactArgument({ name, version, arch }: Rpm): string {
  return `${name}-${version}.${arch}`;
}

export function withoutZeroEpoch(version: string): string {
  return version.replace(/^0:/, "");
}

/** Reads lines of `NAME EPOCH:VERSION-RELEASE ARCH`, and returns the highest version first. */
export function parseRpms(output: string): Rpm[] {
  return [...output.matchAll(/^(\S+) (\d+:\S+) (\w+)$/gm)]
    .map(([, name = "", version = "", arch = ""]) => ({ name, version: withoutZeroEpoch(version), arch }))
    .sort((a, b) => compareVersions(b.version, a.version));
}

/** Of several versions of one package, such as kernels, the highest counts. */
export function highestByKey(rpms: readonly Rpm[]): Map<string, Rpm> {
  const highest = new Map<string, Rpm>();
  for (const rpm of rpms) {
    const other = highest.get(keyOf(rpm));
    if (other === undefined || compareVersions(rpm.version, other.version) > 0) highest.set(keyOf(rpm), rpm);
  }
  return highest;
}

export const RPM_QUERY = [
  "rpm",
  "--query",
  "--nosignature",
  "--nodigest",
  "--queryformat=%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE} %{ARCH}\n",
] as const;

export async function installedRpms(): Promise<Map<string, Rpm>> {
  return highestByKey(parseRpms(await run([...RPM_QUERY, "--all"])));
}
