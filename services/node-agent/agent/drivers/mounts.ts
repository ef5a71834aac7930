import { readFile } from "node:fs/promises";

export type MountPoint = Readonly<{ point: string; type: string; options: readonly string[] }>;

/** The kernel writes spaces and backslashes in a path as octal escapes. */
function decodePath(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** Lists the mounts that the agent sees. */
export async function readMounts(): Promise<MountPoint[]> {
  const lines = (await readFile("/proc/self/mounts", "utf8")).split("\n").filter(Boolean);
  return lines.map((line) => {
    const [, point = "", type = "", options = ""] = line.split(" ");
    return { point: decodePath(point), type, options: options.split(",") };
  });
}
