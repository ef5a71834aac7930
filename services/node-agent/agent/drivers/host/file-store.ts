/** An empty owner or group is left as it is. With `keepsMode`, `mode` is only for a file that is new. */
export type WantedFile = Readonly<{ content: string; mode: number; owner: string; group: string; keepsMode?: boolean }>;

export type Aspect = "content" | "mode" | "owner" | "group";

export type FileObservation =
  Readonly<{ type: "missing" | "link" | "other" }> | Readonly<{ type: "file"; differs: readonly Aspect[] }>;

export interface FileStore {
  /** A link is never followed. Without `wanted`, only the type is of interest. */
  observe(path: string, wanted?: WantedFile): Promise<FileObservation>;
  /** Undefined if there is no such file. */
  read(path: string): Promise<Buffer | undefined>;
  /** A regular file as it could be written again. Undefined for one that is no text, or larger than a profile's can be. */
  original(path: string): Promise<WantedFile | undefined>;
  /** Puts the whole file in place at once, unless `accept` throws when shown the draft. */
  write(path: string, wanted: WantedFile, accept?: (draftPath: string) => Promise<void>): Promise<void>;
  remove(path: string): Promise<void>;
  /** Puts the files back as they were if `work` throws, or if the process dies in it. */
  withUndo(paths: readonly string[], work: () => Promise<void>): Promise<void>;
  /** Throws the program's own words unless it succeeds. */
  check(argv: readonly string[]): Promise<void>;
}
