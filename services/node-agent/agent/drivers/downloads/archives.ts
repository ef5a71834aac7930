// Unpacks a tar or zip archive into a private folder, and refuses one that reaches outside it.
import { chown, type FileHandle, lstat, open, readdir, readlink, statfs } from "node:fs/promises";
import { join, posix } from "node:path";
import { sha256OfFile } from "../../../../../libs/base/digest.js";
import { type Argv, findProgram, lastLines, MissingProgramError, tryRun } from "../../../../../libs/base/programs.js";
import { quote } from "../../../../../libs/base/text.js";

/** One thing in an archive. `name` is its path below the folder that it is unpacked into. */
export type ArchiveEntry = Readonly<{ name: string }> &
  (
    | Readonly<{ type: "directory" }>
    | Readonly<{ type: "file"; mode: number; digest: string }>
    | Readonly<{ type: "link"; target: string }>
  );

/** `source` is where the entry has been unpacked. */
export type UnpackedEntry = ArchiveEntry & Readonly<{ source: string }>;

type Listing = Readonly<{ names: string[]; bytes: number }>;

/** No distribution gives this id to an account, so the unpacker can write nowhere else, and nobody can meddle with it. */
const UNPACKER_ID = 65_533;
const UNPACK_TIMEOUT_MS = 600_000;
const MAX_ENTRIES = 100_000;
const MAX_LISTING_BYTES = 32 * 1024 * 1024;
/** The set-id bits, and the right of others to write, are dropped. */
const KEPT_MODE_BITS = 0o755;
const ARCHIVE = "/proc/self/fd/3";

async function runUnpacker(argv: Argv, archive: FileHandle, folder: string): Promise<string> {
  const [program] = argv;
  if (!findProgram(program)) throw new MissingProgramError(program, "add it to packages");
  const asUnpacker = ["setpriv", `--reuid=${UNPACKER_ID}`, `--regid=${UNPACKER_ID}`, "--clear-groups", "--"] as const;
  const { code, stdout, stderr } = await tryRun([...asUnpacker, ...argv], {
    cwd: folder,
    descriptors: [archive.fd],
    isolatesEnv: true,
    env: { LC_ALL: "C.UTF-8" },
    timeoutMs: UNPACK_TIMEOUT_MS,
    maxOutputBytes: MAX_LISTING_BYTES,
  });
  if (code !== 0)
    throw new Error(`it cannot be unpacked: ${lastLines(stderr || stdout, 3).replaceAll(ARCHIVE, "the archive")}`);
  return stdout;
}

/** Both programs print a line for each entry, which starts with its mode. `line` captures its size and its name. */
function parseListing(output: string, line: RegExp): Listing {
  const entries = [...output.matchAll(line)];
  const names = entries.map(([, , name = ""]) => name.replace(/ (->|link to) .*/, ""));
  return { names, bytes: entries.reduce((total, [, size]) => total + (Number(size) || 0), 0) };
}

const FORMATS = {
  tar: {
    list: ["tar", "--list", "--verbose", "--numeric-owner", "--absolute-names", `--file=${ARCHIVE}`],
    line: /^\S{10} \d+\/\d+ +(\S+) \S+ \S+ (.*)$/gm,
    extract: ["tar", "--extract", "--preserve-permissions", "--no-overwrite-dir", `--file=${ARCHIVE}`],
  },
  zip: {
    list: ["unzip", "-Z", "-T", ARCHIVE],
    line: /^\S+ +\S+ \S+ +(\d+) \S+ \S+ \d{8}\.\d{6} (.*)$/gm,
    extract: ["unzip", "-q", "-o", ARCHIVE],
  },
} as const;

async function requireSafeListing({ names, bytes }: Listing, folder: string): Promise<void> {
  const escaping = names.find((name) => name.startsWith("/") || name.split("/").includes(".."));
  if (escaping !== undefined) throw new Error(`the archive is refused: ${quote(escaping)} leads out of its folder`);
  if (names.length > MAX_ENTRIES) throw new Error("the archive is refused: it has more than 100,000 entries");
  // The files are on the disk twice for a moment, and some room has to be left for the host.
  const { bavail, bsize } = await statfs(folder);
  if (3 * bytes > bavail * bsize)
    throw new Error(`unpacking ${Math.ceil(bytes / 2 ** 20)} MiB needs three times that much free space`);
}

/** With `..` only at its start, a target cannot leave through another link, so looking at its text is enough. */
function requireLinkInside(name: string, target: string): void {
  const isPlain =
    !target.startsWith("/") &&
    !target
      .replace(/^(\.\.?\/)+/, "")
      .split("/")
      .slice(1)
      .includes("..");
  const leaves = posix.join(posix.dirname(name), target).split("/")[0] === "..";
  if (!isPlain || leaves) throw new Error(`the archive is refused: the link ${quote(name)} leads out of its folder`);
}

async function describeEntry(source: string, name: string): Promise<UnpackedEntry> {
  const stats = await lstat(source);
  if (stats.isDirectory()) return { source, name, type: "directory" };
  if (stats.isFile())
    return { source, name, type: "file", mode: stats.mode & KEPT_MODE_BITS, digest: await sha256OfFile(source) };
  if (!stats.isSymbolicLink()) throw new Error(`the archive is refused: ${quote(name)} is a device or a pipe`);
  const target = await readlink(source);
  requireLinkInside(name, target);
  return { source, name, type: "link", target };
}

/** Lists what is below a folder, each directory before its contents. It follows no link. */
async function walk(folder: string, parts: readonly string[] = []): Promise<string[][]> {
  const found: string[][] = [];
  for (const entry of await readdir(join(folder, ...parts), { withFileTypes: true })) {
    const own = [...parts, entry.name];
    found.push(own);
    if (entry.isDirectory()) for (const below of await walk(folder, own)) found.push(below);
  }
  return found;
}

/** Unpacks into `folder`, which is empty. The names in the result lack their first `stripComponents` parts. */
export async function unpack(archivePath: string, folder: string, stripComponents: number): Promise<UnpackedEntry[]> {
  const archive = await open(archivePath);
  try {
    const { buffer: magic } = await archive.read(Buffer.alloc(4), 0, 4, 0);
    const format = magic.toString("latin1") === "PK\x03\x04" ? FORMATS.zip : FORMATS.tar;
    await chown(folder, UNPACKER_ID, UNPACKER_ID);
    await requireSafeListing(parseListing(await runUnpacker(format.list, archive, folder), format.line), folder);
    await runUnpacker(format.extract, archive, folder);
  } finally {
    await archive.close();
  }

  const entries = new Map<string, UnpackedEntry>();
  for (const parts of await walk(folder)) {
    const name = parts.slice(stripComponents).join("/");
    if (name === "") continue;
    const entry = await describeEntry(join(folder, ...parts), name);
    const isClash = entries.has(name) && !(entry.type === "directory" && entries.get(name)?.type === "directory");
    if (isClash)
      throw new Error(`the archive has ${quote(name)} twice once its paths are stripped; lower stripComponents`);
    entries.set(name, entry);
  }
  if (entries.size === 0) throw new Error("the archive is empty, or stripComponents leaves nothing of it");
  return [...entries.values()];
}
