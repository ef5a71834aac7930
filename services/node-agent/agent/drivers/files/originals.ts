// When a lent host is given back, most files return as declarations, through the files driver. No profile can declare a
// link, or a file that is large or is not text, so copies of those originals are kept instead.

import type { Driver, DriverPlan, Step } from "../driver.js";
import type { Notes } from "../host/notes.js";
import { withReactions } from "../services/reactions.js";
import type { KeptFiles } from "./kept-files.js";

export type OriginalsSystem = Readonly<{ originals?: KeptFiles; notes: Notes }>;

/** Copies the file at a path. The units are restarted or reloaded when the copy is put back. */
export async function keepOriginal(
  { originals, notes }: OriginalsSystem,
  path: string,
  { restart, reload }: Readonly<{ restart: string[]; reload: string[] }>,
): Promise<void> {
  if (originals === undefined) return;
  try {
    await originals.keep(path);
  } catch {
    // A file that cannot be read safely, such as one behind a user's link, will not be replaced either.
    return;
  }
  await notes.change((values) => ({ originals: { ...values.originals, [path]: { restart, reload } } }));
}

export async function discardOriginals({ originals, notes }: OriginalsSystem): Promise<void> {
  if (notes.values.originals === undefined) return;
  await notes.change(() => ({ originals: undefined }));
  await originals?.discard();
}

/** Puts the copies back while the host is being given back. */
export function originalsDriver({ originals, notes }: OriginalsSystem): Driver {
  return {
    area: "file",
    async plan({ state, returning }): Promise<DriverPlan> {
      if (!returning || originals === undefined) return { steps: [] };

      const steps: Step[] = [];
      for (const [path, { restart, reload = [] }] of Object.entries(notes.values.originals ?? {})) {
        const isDeclared = [state.files, state.links, state.downloads].some((entries) => Object.hasOwn(entries, path));
        if (isDeclared || !(await originals.hasChanged(path))) continue;
        steps.push({
          action: "restore",
          target: path,
          detail: "as it was before",
          apply: () => withReactions(notes, { restart, reload }, () => originals.restore(path)),
        });
      }
      return { steps };
    },
  };
}
