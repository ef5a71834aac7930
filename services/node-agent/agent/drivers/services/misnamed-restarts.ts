// A file or a package may ask for the restart of a unit whose name is misspelt. The entry is then noted, so that the
// right unit is restarted once the profile has been corrected.

import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import type { Step } from "../driver.js";
import type { Notes } from "../host/notes.js";
import { restartLists, type Unit } from "./declared-units.js";

export function misnamedRestartSteps(notes: Notes, state: HostProfileSpec, units: readonly Unit[]): Step[] {
  const missingUnits = units.filter(({ status, wanted }) => status.missing && wanted === undefined);
  const missingNames = missingUnits.flatMap(({ names }) => names);
  const impossibleRestarts = missingUnits.flatMap(({ pendingRestarts }) => pendingRestarts);
  const restartsByEntry = restartLists(state);

  function restartsAnyOf(entry: string, names: readonly string[]): boolean {
    return restartsByEntry.get(entry)?.some((unit) => names.includes(unit)) ?? false;
  }

  const noted = notes.values.misnamedRestarts ?? [];
  const corrected = noted.filter((entry) => !restartsAnyOf(entry, missingNames));
  if (impossibleRestarts.length === 0 && corrected.length === 0) return [];

  const stillMisnamed = noted.filter((entry) => !corrected.includes(entry));
  const newlyMisnamed = [...restartsByEntry.keys()].filter((entry) => restartsAnyOf(entry, impossibleRestarts));
  const dueRestarts = corrected.flatMap((entry) => restartsByEntry.get(entry) ?? []);

  function apply(): Promise<void> {
    return notes.change(({ pendingRestarts }) => {
      const possibleRestarts = pendingRestarts.filter((unit) => !impossibleRestarts.includes(unit));
      return {
        pendingRestarts: [...new Set([...possibleRestarts, ...dueRestarts])],
        misnamedRestarts: [...new Set([...stillMisnamed, ...newlyMisnamed])],
      };
    });
  }
  return [{ action: "note", target: "*", detail: "the restarts that are owed", quiet: true, apply }];
}
