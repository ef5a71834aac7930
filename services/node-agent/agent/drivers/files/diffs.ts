// The diffs in a plan. A plan ends up in logs and reviews, so it shows only what every user of the host can read.
import { isUtf8 } from "node:buffer";
import { structuredPatch } from "diff";
import type { File } from "../../../../../libs/api/index.js";
import { hideInUrls } from "../../../../../libs/api/redaction/hide.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { count } from "../../../../../libs/base/text.js";
import { isPrivateMode } from "../../../../../libs/model/profile/file-mode.js";
import { UNKNOWN } from "../../../../../libs/model/profile/host-view.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import type { WantedFile } from "../host/file-store.js";
import { holdsSecret } from "../redaction.js";

type DiffSystem = Pick<BaseSystem, "files" | "notes">;

const MAX_LINES = 200;
const MAX_LINE_LENGTH = 500;
const MAX_DIFF_MS = 1_000;

const notShown = (reason: string): string => `(not shown: ${reason})`;
const isText = (bytes: Buffer): boolean => isUtf8(bytes) && !bytes.includes(0);

function shortened(line: string): string {
  return line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}…` : line;
}

export function unifiedDiff(before: string, after: string): string {
  const patch = structuredPatch("", "", before, after, "", "", { context: 3, timeout: MAX_DIFF_MS });
  if (patch === undefined) return notShown("it has too many changes");
  const lines = patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines: own }) => [
    `@@ -${oldLines === 0 ? oldStart - 1 : oldStart},${oldLines} +${newLines === 0 ? newStart - 1 : newStart},${newLines} @@`,
    ...own,
  ]);
  const shown = lines.slice(0, MAX_LINES).map((line) => shortened(hideInUrls(line)));
  if (lines.length > MAX_LINES) shown.push(`(and ${count(lines.length - MAX_LINES, "more line")})`);
  return shown.join("\n") || "(empty)";
}

export async function diffOfFile(
  { files, notes }: DiffSystem,
  path: string,
  file: File,
  wanted: WantedFile,
): Promise<string> {
  if (holdsSecret(file) || notes.values.secretFiles.includes(path)) return notShown("it uses a Secret");
  if (isPrivateMode(file.mode)) return notShown("it is private");
  if (wanted.content === `${UNKNOWN}\n`) return "(unknown until the new hosts have reported)";
  try {
    const { bytes: before = Buffer.alloc(0), isPublic = true } = (await files.inspect(path)) ?? {};
    if (!isPublic) return notShown("it is private");
    const after = Buffer.from(wanted.content);
    return isText(before) && isText(after)
      ? unifiedDiff(before.toString(), after.toString())
      : notShown("it is not text");
  } catch (error) {
    return notShown(messageOf(error));
  }
}

/**
 * Notes the files that hold a Secret although their mode lets everybody read them. Otherwise a later plan, in which the
 * file no longer has the Secret, would show it among the lines that go.
 */
export function secretFilesDriver({ files: store, notes }: DiffSystem): Driver {
  const quietStep = (action: string, target: string, apply: Step["apply"]): Step => ({
    action,
    target,
    detail: "",
    quiet: true,
    apply,
  });
  return {
    area: "file",
    async plan({ state }): Promise<DriverPlan> {
      const steps: Step[] = [];
      for (const [path, file] of Object.entries(state.files)) {
        const isNoted = notes.values.secretFiles.includes(path);
        if (holdsSecret(file)) {
          if (!isNoted && !isPrivateMode(file.mode))
            steps.push(quietStep("note", path, () => notes.add("secretFiles", [path])));
        } else if (isNoted && (await store.inspect(path))?.bytes.toString() === file.content) {
          steps.push(quietStep("forget", path, () => notes.remove("secretFiles", [path])));
        }
      }
      return { steps };
    },
  };
}
