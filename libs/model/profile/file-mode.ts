/** The mode of a new file for which a profile gives none. */
export const NEW_FILE_MODE = "0644";

const READABLE_BY_OTHERS = 0o004;

/** Whether a mode is given, and keeps other users from reading the file. */
export function isPrivateMode(mode: string): boolean {
  return mode !== "" && (Number.parseInt(mode, 8) & READABLE_BY_OTHERS) === 0;
}
