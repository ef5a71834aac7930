// Reads what a Linux program needs from the system that runs it. The layout is that of elf(5).
import { type FileHandle, open } from "node:fs/promises";

export type ElfProgram = Readonly<{
  /** The ELF number of the processor architecture. */
  machine: number;
  /** The path of the dynamic loader. It is empty if the program is linked statically. */
  loader: string;
  /** The shared libraries that it needs, such as `libc.so.6`. */
  libraries: string[];
  /** The versions of symbols that it needs, such as `GLIBC_2.28`, by library. */
  symbolVersions: Map<string, string[]>;
}>;

/** `link` is the index of the section that holds this one's strings. */
type ElfSection = Readonly<{ type: number; offset: number; size: number; link: number }>;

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

// The offsets of the fields that are read, each named as in the ELF specification without its prefix.
const HEADER = { machine: 18, phoff: 32, shoff: 40, phnum: 56, shnum: 60 };
const SEGMENT = { type: 0, offset: 8, filesz: 32 };
const SECTION = { type: 4, offset: 24, size: 32, link: 40 };
const DYNAMIC_ENTRY = { tag: 0, value: 8 };
const VERNEED = { file: 4, aux: 8, next: 12 };
const VERNAUX = { name: 8, next: 12 };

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
  const tableBytes = header.readUInt16LE(HEADER.phnum) * SEGMENT_HEADER_BYTES;
  const table = await readBytes(file, read64(header, HEADER.phoff), tableBytes);
  const segment = entriesOf(table, SEGMENT_HEADER_BYTES).find(
    (entry) => entry.readUInt32LE(SEGMENT.type) === PT_INTERP,
  );
  if (segment === undefined) return "";
  const content = await readBytes(file, read64(segment, SEGMENT.offset), read64(segment, SEGMENT.filesz));
  return stringAt(content, 0);
}

async function readSections(file: FileHandle, header: Buffer): Promise<ElfSection[]> {
  const tableBytes = header.readUInt16LE(HEADER.shnum) * SECTION_HEADER_BYTES;
  const table = await readBytes(file, read64(header, HEADER.shoff), tableBytes);
  return entriesOf(table, SECTION_HEADER_BYTES).map((entry) => ({
    type: entry.readUInt32LE(SECTION.type),
    offset: read64(entry, SECTION.offset),
    size: read64(entry, SECTION.size),
    link: entry.readUInt32LE(SECTION.link),
  }));
}

function parseLibraries(content: Buffer, strings: Buffer): string[] {
  const entries = entriesOf(content, DYNAMIC_ENTRY_BYTES);
  const needed = entries.filter((entry) => read64(entry, DYNAMIC_ENTRY.tag) === DT_NEEDED);
  return needed.map((entry) => stringAt(strings, read64(entry, DYNAMIC_ENTRY.value)));
}

/** Returns the positions of a linked list's entries. The field at `nextField` is the distance to the next, or zero. */
function followList(content: Buffer, start: number, nextField: number): number[] {
  const positions: number[] = [];
  let position = start;
  while (true) {
    positions.push(position);
    const distance = content.readUInt32LE(position + nextField);
    if (distance === 0) return positions;
    position += distance;
  }
}

function parseSymbolVersions(content: Buffer, strings: Buffer): Map<string, string[]> {
  const versions = new Map<string, string[]>();
  for (const library of followList(content, 0, VERNEED.next)) {
    const entries = followList(content, library + content.readUInt32LE(library + VERNEED.aux), VERNAUX.next);
    const names = entries.map((entry) => stringAt(strings, content.readUInt32LE(entry + VERNAUX.name)));
    versions.set(stringAt(strings, content.readUInt32LE(library + VERNEED.file)), names);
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
    machine: header.readUInt16LE(HEADER.machine),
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
