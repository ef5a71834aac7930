import { statSync } from "node:fs";

/** Returns a text that changes when one of these files does, or when one of these folders gains or loses an entry. */
export function stampOf(paths: readonly string[]): string {
  return paths.map((path) => statSync(path, { throwIfNoEntry: false })?.ctimeMs).join();
}
