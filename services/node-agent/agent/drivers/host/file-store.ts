/** What a file should be. An empty owner or group is left as it is. */
export type WantedFile = Readonly<{
  content: string | Uint8Array;
  mode: number;
  owner: string;
  group: string;
  /** If true, an existing file keeps its mode, and `mode` is only for a new one. */
  keepsMode?: boolean;
}>;

/** The mode, in octal, the owner and the group of a path. One that is empty is left as it is. */
export type Attributes = Readonly<{ mode: string; owner: string; group: string }>;

/** The bytes of a regular file. It is public if every user of the host can read it. */
export type FileText = Readonly<{ bytes: Buffer; isPublic: boolean }>;

/** A respect in which a file can differ from what is wanted. */
export type Aspect = "content" | "mode" | "owner" | "group";

export type FileObservation =
  Readonly<{ type: "missing" | "link" | "other" }> | Readonly<{ type: "file"; differs: readonly Aspect[] }>;

/** The problem with a path whose type is `other`. */
export const NOT_A_FILE = "it is a folder or a device, which oakum never replaces; move it away";

/** The files of a host. */
export interface FileStore {
  /** Compares a path with `wanted`, or only finds its type if that is left out. It never follows a link. */
  observe(path: string, wanted?: WantedFile): Promise<FileObservation>;
  /** Resolves to undefined if there is no such file. */
  read(path: string): Promise<Buffer | undefined>;
  /** Reads a file that oakum may change. It never follows a user's link, and throws if the file is too large. */
  inspect(path: string): Promise<FileText | undefined>;
  /** Describes a regular file so that it can be written again, unless it is not text or is too large for a profile. */
  original(path: string): Promise<(WantedFile & Readonly<{ content: string }>) | undefined>;
  /** Replaces the file atomically. `accept` is given the path of a draft first, and prevents the write by throwing. */
  write(path: string, wanted: WantedFile, accept?: (draftPath: string) => Promise<void>): Promise<void>;
  remove(path: string): Promise<void>;
  /** Puts the files back as they were if `work` throws, or if the process dies during it. */
  withUndo(paths: readonly string[], work: () => Promise<void>): Promise<void>;
  /** Runs a program that validates files, and throws an error with its output if it fails. */
  check(argv: readonly string[]): Promise<void>;
}

/** Formats a mode as a profile spells it, such as `0644`. */
export function formatMode(mode: number): string {
  return mode.toString(8).padStart(4, "0");
}
