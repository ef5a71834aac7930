import { entryOf } from "../../../../../libs/api/labels.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { Notes } from "../host/notes.js";
import type { KeptFiles } from "./kept-files.js";

export type OriginalsSystem = Readonly<{ originals?: KeptFiles; notes: Notes }>;

/**
 * When a host is given back, puts back the files that no profile could declare: links, and files that are large or
 * are no text. The others come back as declarations, through the files driver.
 */
export function originalsDriver({ originals, notes }: OriginalsSystem): Driver {
  return {
    area: "file",
    async plan({ state, returning }): Promise<DriverPlan> {
      const steps: Step[] = [];
      if (!returning || originals === undefined) return { steps };
      for (const [path, { restart }] of Object.entries(notes.values.originals ?? {})) {
        if (entryOf(state.files, path) || !(await originals.hasChanged(path))) continue;
        const apply = (): Promise<void> => notes.owing("pendingRestarts", restart, () => originals.restore(path));
        steps.push({ action: "restore", target: path, detail: "as it was before", apply });
      }
      return { steps };
    },
  };
}
