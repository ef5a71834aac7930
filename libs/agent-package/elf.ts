// Reads what a Linux program asks of the system that runs it. The layout is that of elf(5).
import { type FileHandle, open } from "node:fs/promises";

export type ElfProgram = Readonly<{
  /** The number of its processor's kind. */
  machine: number;
  /** The path of its dynamic loader. Empty if it is linked statically. */
  loader: string;
  /** The shared libraries that it needs, such as `libc.so.6`. */
  libraries: string[];
  /** The versions of symbols that it needs, such as `GLIBC_2.28`, by library. */
  symbolVersions: Map<string, string[]>;
}>;

/** `link` is the index of the section that holds this one's strings. */
type Section = Readonly<{ type: number; offset: number; size: number; link: number }>;

/** The magic number, and then the marks of a 64-bit, little-endian file. */
const SIGNATURE = "\x7fELF\x02\x01";
const HEADER_BYTES = 64;
const SECTION_HEADER_BYTES = 64;
const SEGMENT_HEADER_BYTES = 56;
const DYNAMIC_ENTRY_BYTES = 16;
const PT_INTERP = 3;
const SHT_DYNAMIC = 6;
const SHT_GNU_VERNEED = 0x6ffffffe;
const DT_NEEDED = 1;

const read64 = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));
const stringAt = (strings: Buffer, at: number): string => strings.toString("latin1", at, strings.indexOf(0, at));

async function readBytes(file: FileHandle, offset: number, size: number): Promise<Buffer> {
  if (offset + size > (await file.stat()).size) throw new RangeError("the file ends too early");
  const { buffer } = await file.read(Buffer.alloc(size), 0, size, offset);
  return buffer;
}

function entriesOf(table: Buffer, entryBytes: number): Buffer[] {
  const length = Math.floor(table.length / entryBytes);
  return Array.from({ length }, (_, index) => table.subarray(index * entryBytes, (index + 1) * entryBytes));
}

async function readLoader(file: FileHandle, header: Buffer): Promise<string> {
  const table = await readBytes(file, read64(header, 32), header.readUInt16LE(56) * SEGMENT_HEADER_BYTES);
  const segment = entriesOf(table, SEGMENT_HEADER_BYTES).find((entry) => entry.readUInt32LE(0) === PT_INTERP);
  return segment ? stringAt(await readBytes(file, read64(segment, 8), read64(segment, 32)), 0) : "";
}

async function readSections(file: FileHandle, header: Buffer): Promise<Section[]> {
  const table = await readBytes(file, read64(header, 40), header.readUInt16LE(60) * SECTION_HEADER_BYTES);
  return entriesOf(table, SECTION_HEADER_BYTES).map((entry) => ({
    type: entry.readUInt32LE(4),
    offset: read64(entry, 24),
    size: read64(entry, 32),
    link: entry.readUInt32LE(40),
  }));
}

function parseLibraries(content: Buffer, strings: Buffer): string[] {
  const needed = entriesOf(content, DYNAMIC_ENTRY_BYTES).filter((entry) => read64(entry, 0) === DT_NEEDED);
  return needed.map((entry) => stringAt(strings, read64(entry, 8)));
}

/** The positions of a linked list's entries. Each holds the distance to the next at its byte 12, or else zero. */
function followList(content: Buffer, start: number): number[] {
  const positions = [start];
  for (let at = start; content.readUInt32LE(at + 12) !== 0; positions.push(at)) at += content.readUInt32LE(at + 12);
  return positions;
}

function parseSymbolVersions(content: Buffer, strings: Buffer): Map<string, string[]> {
  const versions = new Map<string, string[]>();
  for (const library of followList(content, 0)) {
    const entries = followList(content, library + content.readUInt32LE(library + 8));
    const names = entries.map((entry) => stringAt(strings, content.readUInt32LE(entry + 8)));
    versions.set(stringAt(strings, content.readUInt32LE(library + 4)), names);
  }
  return versions;
}

async function parse(file: FileHandle): Promise<ElfProgram | undefined> {
  const header = await readBytes(file, 0, HEADER_BYTES);
  if (header.toString("latin1", 0, SIGNATURE.length) !== SIGNATURE) return undefined;
  const sections = await readSections(file, header);

  async function parseSection<T>(
    type: number,
    parser: (content: Buffer, strings: Buffer) => T,
  ): Promise<T | undefined> {
    const section = sections.find((each) => each.type === type);
    const strings = section && sections[section.link];
    if (section === undefined || strings === undefined) return undefined;
    const content = await readBytes(file, section.offset, section.size);
    return parser(content, await readBytes(file, strings.offset, strings.size));
  }

  return {
    machine: header.readUInt16LE(18),
    loader: await readLoader(file, header),
    libraries: (await parseSection(SHT_DYNAMIC, parseLibraries)) ?? [],
    symbolVersions: (await parseSection(SHT_GNU_VERNEED, parseSymbolVersions)) ?? new Map(),
  };
}

/** Resolves to undefined unless the file is a whole program for 64-bit, little-endian Linux. */
export async function readElf(path: string): Promise<ElfProgram | undefined> {
  const file = await open(path);
  try {
    return (await file.stat()).isFile() ? await parse(file) : undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  } finally {
    await file.close();
  }
}
