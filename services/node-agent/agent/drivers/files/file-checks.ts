// Runs the program that validates a file, such as `nginx -t`.
import type { File } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { MissingProgramError } from "../../../../../libs/base/programs.js";
import type { FileStore } from "../host/file-store.js";
import { describeCommand, holdsSecret, isPrivate } from "../redaction.js";

/** In a check's arguments, this stands for the path of a draft. */
const DRAFT = "{}";

const DEFAULT_CHECKS: Readonly<Record<string, string[]>> = {
  nginx: ["nginx", "-t"],
  ssh: ["sshd", "-t"],
  sshd: ["sshd", "-t"],
};

/**
 * Returns the file's own check, or else the default one of a service that it restarts or reloads, if any.
 */
export function checkOf({ check, restart, reload }: File): string[] {
  if (check.length > 0) return check;
  return [...restart, ...reload].map((unit) => entryOf(DEFAULT_CHECKS, unit)).find(Boolean) ?? [];
}

/** Whether the file is checked as a draft, before it is put in place. */
export function isCheckedAsDraft(file: File): boolean {
  return checkOf(file).some((argument) => argument.includes(DRAFT));
}

/** Whether the file is checked after it has been put in place, and put back if that fails. */
export function isCheckedInPlace(file: File): boolean {
  return checkOf(file).length > 0 && !isCheckedAsDraft(file);
}

/** Whether a default check has failed for a reason other than the file's text. */
function isHarmless(error: unknown): boolean {
  // sshd looks for this folder only once the text has passed, and its unit makes the folder when it starts.
  return error instanceof MissingProgramError || /^Missing privilege separation directory/.test(messageOf(error));
}

/** A program may quote the line that it rejects, so its output is withheld for private files. */
function describeRejection(error: unknown, files: readonly File[]): string {
  if (error instanceof MissingProgramError || !files.some(isPrivate)) return messageOf(error);
  const nature = files.some(holdsSecret) ? "a Secret" : "private";
  return `its words are left out, as the text is ${nature}`;
}

/** Runs the check that the files share, and throws if it fails. `path` is that of the first file. */
export async function runFileCheck(
  store: FileStore,
  files: readonly [File, ...File[]],
  path: string,
  draftPath = path,
): Promise<void> {
  const [file] = files;
  const argv = checkOf(file);
  try {
    await store.check(argv.map((argument) => argument.split(DRAFT).join(draftPath)));
  } catch (error) {
    if (file.check.length === 0 && isHarmless(error)) return;
    const reason = describeRejection(error, files).split(draftPath).join(path);
    throw new Error(`\`${describeCommand(argv)}\` refuses it: ${reason}`);
  }
}
