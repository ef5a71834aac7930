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

/** Returns the steps that write an area's wanted files, and remove those that it no longer wants. */
export async function ownFileSteps(
  { files, notes }: Readonly<{ files: FileStore; notes: Notes }>,
  area: string,
  wanted: readonly OwnFile[],
): Promise<Step[]> {
  function claim(path: string): Promise<void> {
    return notes.add("ownFiles", [`${area} ${path}`]);
  }
  async function write(path: string, file: WantedFile): Promise<void> {
    await claim(path);
    await files.write(path, file);
  }
  async function remove(path: string): Promise<void> {
    await files.remove(path);
    await notes.remove("ownFiles", [`${area} ${path}`]);
  }

  const owned = ownPaths(notes, area);
  const steps: Step[] = [];
  for (const { path, content, mode = 0o644 } of wanted) {
    const file = { content, mode, owner: "root", group: "root" };
    const observed = await files.observe(path, file);
    if (observed.type !== "file" || observed.differs.length > 0) {
      steps.push({ action: "write", target: path, detail: "", apply: () => write(path, file) });
    } else if (!owned.includes(path)) {
      steps.push({ action: "claim", target: path, detail: "", quiet: true, apply: () => claim(path) });
    }
  }

  for (const path of owned) {
    if (wanted.some((file) => file.path === path)) continue;
    steps.push({ action: "remove", target: path, detail: "no longer declared", apply: () => remove(path) });
  }
  return steps;
}
