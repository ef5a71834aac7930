import type { Step } from "../driver.js";
import type { FileStore } from "./file-store.js";
import type { Notes } from "./notes.js";

export type OwnFile = Readonly<{ path: string; content: string; mode?: number }>;

export function ownPaths(notes: Notes, area: string): string[] {
  return notes.values.ownFiles.flatMap((entry) => (entry.startsWith(`${area} `) ? entry.slice(area.length + 1) : []));
}

/** Keeps the files that one driver makes for its own purposes, and removes those that it no longer wants. */
export async function ownFileSteps(
  { files, notes }: Readonly<{ files: FileStore; notes: Notes }>,
  area: string,
  wanted: readonly OwnFile[],
): Promise<Step[]> {
  const owned = ownPaths(notes, area);
  const steps: Step[] = [];
  for (const { path, content, mode = 0o644 } of wanted) {
    const file = { content, mode, owner: "root", group: "root" };
    const seen = await files.observe(path, file);
    const claim = (): Promise<void> => notes.add("ownFiles", [`${area} ${path}`]);
    if (seen.type !== "file" || seen.differs.length > 0) {
      steps.push({
        action: "write",
        target: path,
        detail: "",
        apply: () => claim().then(() => files.write(path, file)),
      });
    } else if (!owned.includes(path))
      steps.push({ action: "claim", target: path, detail: "", quiet: true, apply: claim });
  }
  for (const path of owned.filter((path) => !wanted.some((file) => file.path === path))) {
    const apply = (): Promise<void> => files.remove(path).then(() => notes.remove("ownFiles", [`${area} ${path}`]));
    steps.push({ action: "remove", target: path, detail: "no longer declared", apply });
  }
  return steps;
}
