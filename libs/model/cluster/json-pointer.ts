/** Splits a JSON Pointer, such as `/bootstrap/files/~1etc~1motd`, into its unescaped parts. */
export function parsePointer(pointer: string): string[] {
  const parts = pointer.split("/").slice(1);
  return parts.map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** Whether a part of a pointer is the front (`0`) or the end (`-`) of a list. A patch can name no other position. */
export const isListEnd = (part: string): boolean => part === "0" || part === "-";
