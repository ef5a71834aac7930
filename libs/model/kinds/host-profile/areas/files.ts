import { deepEqual } from "fast-equals";
import type { File } from "../../../../api/index.js";
import { admitFile } from "../../../rules/files.js";
import { type AreaRulesWithSecrets, admitEntries, mergeEntries } from "../area-rules.js";

/**
 * A file with no mode agrees with the same file that has one. Release 0.1 stored the default mode, so without this
 * rule, applying one of two such profiles again would make it conflict with the other.
 */
function combineFiles(first: File, second: File): File | undefined {
  const mode = first.mode || second.mode;
  const combined = { ...first, mode };
  return deepEqual(combined, { ...second, mode: second.mode || mode }) ? combined : undefined;
}

export const fileRules: AreaRulesWithSecrets<Record<string, File>> = {
  admit: admitEntries(admitFile),
  merge: mergeEntries("file", combineFiles),
  fillInSecrets(files, lookUp) {
    for (const file of Object.values(files)) {
      if (file.secret) file.content = lookUp(file.secret.name, file.secret.key);
    }
  },
};
