// Hosts get Node as a single file. This checks whether a build of Node works that way, and what it needs from a host.
import { readFile, realpath } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { UsageError } from "../base/errors.js";
import { unlessMissing } from "../base/files.js";
import { tryRun } from "../base/programs.js";
import { listSome } from "../base/text.js";
import { type ElfProgram, readElf } from "./elf.js";

/** A Node's version, and its architecture and dependencies as each package format names them. */
export type PortableNode = Readonly<{
  version: string;
  architecture: Readonly<{ deb: string; rpm: string }>;
  dependencies: Readonly<{ deb: string[]; rpm: string[] }>;
}>;

/** The supported architectures, by the machine number in an ELF header. */
const ARCHITECTURES = new Map([
  [0x3e, { deb: "amd64", rpm: "x86_64", loader: "/lib64/ld-linux-x86-64.so.2" }],
  [0xb7, { deb: "arm64", rpm: "aarch64", loader: "/lib/ld-linux-aarch64.so.1" }],
]);

/** The libraries that every supported system offers under the same name, each with its Debian package. */
const DEBIAN_PACKAGES = new Map([
  ["libc.so.6", "libc6"],
  ["libdl.so.2", "libc6"],
  ["libm.so.6", "libc6"],
  ["libpthread.so.0", "libc6"],
  ["librt.so.1", "libc6"],
  ["libutil.so.1", "libc6"],
  ["libgcc_s.so.1", "libgcc-s1"],
  ["libstdc++.so.6", "libstdc++6"],
  ["libatomic.so.1", "libatomic1"],
]);

const OLDEST_NODE = "20.15";
const REMEDY = "use a build for Linux from nodejs.org or NodeSource";

export const OWN_ARCHITECTURE: string = process.arch === "x64" ? "amd64" : process.arch;

/** The Node that runs this process, even if an upgrade of the machine has since put another at its path. */
export const OWN_NODE: string = process.platform === "linux" ? `/proc/${process.pid}/exe` : process.execPath;

const byVersion = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });

/** Finds the highest of the symbol versions that start with the prefix, and returns it without the prefix. */
function highestVersion(names: readonly string[], prefix: string): string | undefined {
  const suffixes = names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  const numbers = suffixes.filter((suffix) => /^\d/.test(suffix));
  return numbers.sort(byVersion).at(-1);
}

function dependenciesOf(libraries: readonly string[], { symbolVersions }: ElfProgram): PortableNode["dependencies"] {
  const glibc = highestVersion([...symbolVersions.values()].flat(), "GLIBC_");
  const packages = new Set(libraries.flatMap((library) => DEBIAN_PACKAGES.get(library) ?? []));
  const deb = [...packages].map((name) => (name === "libc6" && glibc ? `libc6 (>= ${glibc})` : name));
  // These are the names that rpm's own generator of dependencies gives to a library and its symbol versions.
  const rpm = libraries.flatMap((library) =>
    ["", ...(symbolVersions.get(library) ?? [])].map((version) => `${library}(${version})(64bit)`),
  );
  return { deb, rpm };
}

/** Finds the version of a Node that cannot run here. A released build contains the URL of its own sources. */
async function searchForVersion(path: string): Promise<string> {
  const content = await readFile(path, "latin1");
  const version = /\/download\/release\/v(\d+\.\d+\.\d+)\//.exec(content)?.[1];
  if (version === undefined) throw new UsageError(`${path} is no released build of Node; ${REMEDY}`);
  return version;
}

async function findVersion(path: string, architecture: string): Promise<string> {
  if (path === OWN_NODE) return process.versions.node;
  if (process.platform !== "linux" || architecture !== OWN_ARCHITECTURE) return searchForVersion(path);

  const { stdout, stderr } = await tryRun([resolve(path), "--version"], { timeoutMs: 60_000 });
  // The build may be meant for hosts that have a library which this machine lacks.
  if (/error while loading shared libraries|version `.*' not found/.test(stderr)) return searchForVersion(path);
  const version = /^v(\d+\.\d+\.\d+)/.exec(stdout)?.[1];
  if (version === undefined) throw new UsageError(`${path} does not answer --version as Node does; ${REMEDY}`);
  return version;
}

/** Describes the Node at `path`. If hosts cannot run it, this rejects with the cause and a remedy. */
export async function inspectNode(path: string): Promise<PortableNode> {
  const name = path === OWN_NODE ? process.execPath : path;
  if ((await unlessMissing(realpath(path))) === undefined && path !== OWN_NODE)
    throw new UsageError(`there is no file ${name}; name Node's program, such as node-v24.16.0-linux-x64/bin/node`);
  const program = await readElf(path);
  const architecture = program && ARCHITECTURES.get(program.machine);
  if (program === undefined || architecture === undefined)
    throw new UsageError(`${name} is not Node for Linux on x86-64 or 64-bit Arm; ${REMEDY}`);
  if (program.loader !== "" && program.loader !== architecture.loader)
    throw new UsageError(`${name} needs the loader ${program.loader}, which hosts do not have; ${REMEDY}`);

  const libraries = program.libraries.filter((library) => library !== basename(architecture.loader));
  const foreign = libraries.filter((library) => !DEBIAN_PACKAGES.has(library));
  if (foreign.length > 0) {
    const cause = `${name} is not self-contained: it needs ${listSome(foreign, 3)}, which hosts do not have`;
    throw new UsageError(`${cause}; ${REMEDY}`);
  }
  const version = await findVersion(path, architecture.deb);
  if (byVersion(version, OLDEST_NODE) < 0)
    throw new UsageError(`${name} is Node ${version}, and oakum needs ${OLDEST_NODE} or later; ${REMEDY}`);
  return { version, architecture, dependencies: dependenciesOf(libraries, program) };
}
