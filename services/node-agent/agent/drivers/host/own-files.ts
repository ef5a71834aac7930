// Files that a driver writes for its own purposes, such as a list of modules to load at boot. Each is noted as
// `AREA PATH`, so that oakum never removes a file that it did not make.

import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Step } from "../driver.js";
import type { FileStore, WantedFile } from "./file-store.js";
import type { Notes, NoteValues } from "./notes.js";

export type OwnFile = Readonly<{ path: string; content: string; mode?: number }>;

/** Returns the paths of the files that one area owns. */
export function ownPaths(notes: Notes, area: string): string[] {
  const prefix = `${area} `;
  const entries = notes.values.ownFiles.filter((entry) => entry.startsWith(prefix));
  return entries.map((entry) => entry.slice(prefix.length));
}

/** Returns the paths of the files that any area owns. */
export function allOwnPaths({ ownFiles }: Readonly<NoteValues>): string[] {
  return ownFiles.map((entry) => entry.replace(/^\S+ /, ""));
}

/** Describes an own file with one entry on each line. It returns no file for an empty list. */
export function listFile(path: string, lines: readonly string[]): OwnFile[] {
  return lines.length > 0 ? [{ path, content: `${OWN_FILE_HEADER}${lines.join("\n")}\n` }] : [];
}

type OwnFileSystem = Readonly<{ files: FileStore; notes: Notes }>;

function wantedOf({ content, mode = 0o644 }: OwnFile): WantedFile {
  return { content, mode, owner: "root", group: "root" };
}

export async function isInPlace(files: FileStore, file: OwnFile): Promise<boolean> {
  const observed = await files.observe(file.path, wantedOf(file));
  return observed.type === "file" && observed.differs.length === 0;
}

function claim({ notes }: OwnFileSystem, area: string, path: string): Promise<void> {
  return notes.add("ownFiles", [`${area} ${path}`]);
}

export async function writeOwnFile(system: OwnFileSystem, area: string, file: OwnFile): Promise<void> {
  await claim(system, area, file.path);
  await system.files.write(file.path, wantedOf(file));
}

export async function removeOwnFile({ files, notes }: OwnFileSystem, area: string, path: string): Promise<void> {
  await files.remove(path);
  await notes.remove("ownFiles", [`${area} ${path}`]);
}

/** Returns the steps that write an area's wanted files, and remove those that it no longer wants. */
export async function ownFileSteps(system: OwnFileSystem, area: string, wanted: readonly OwnFile[]): Promise<Step[]> {
  const owned = ownPaths(system.notes, area);
  const steps: Step[] = [];
  for (const file of wanted) {
    const { path } = file;
    if (!(await isInPlace(system.files, file))) {
      steps.push({ action: "write", target: path, detail: "", apply: () => writeOwnFile(system, area, file) });
    } else if (!owned.includes(path)) {
      steps.push({ action: "claim", target: path, detail: "", quiet: true, apply: () => claim(system, area, path) });
    }
  }

  for (const path of owned) {
    if (wanted.some((file) => file.path === path)) continue;
    steps.push({
      action: "remove",
      target: path,
      detail: "no longer declared",
      apply: () => removeOwnFile(system, area, path),
    });
  }
  return steps;
}
