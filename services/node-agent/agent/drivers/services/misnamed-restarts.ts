// A restart that is owed to a misspelt name passes to the right one once the profile has been corrected.
import type { HostProfileSpec } from "../../../../../libs/api/index.js";
import type { Step } from "../driver.js";
import type { Notes } from "../host/notes.js";
import { restartLists, type Unit } from "./declared-units.js";

export function misnamedRestartSteps(notes: Notes, state: HostProfileSpec, units: readonly Unit[]): Step[] {
  const missing = units.filter(({ status, wanted }) => status.missing && wanted === undefined);
  const missingNames = missing.flatMap(({ names }) => names);
  const owedNames = missing.flatMap(({ owed }) => owed);
  const lists = restartLists(state);
  const noted = notes.values.misnamedRestarts ?? [];

  const owing = [...lists].flatMap(([owner, list]) => (list.some((unit) => owedNames.includes(unit)) ? owner : []));
  const corrected = noted.filter((owner) => !lists.get(owner)?.some((unit) => missingNames.includes(unit)));
  if (owedNames.length + corrected.length === 0) return [];

  async function apply(): Promise<void> {
    const due = corrected.flatMap((owner) => lists.get(owner) ?? []);
    await notes.change(({ pendingRestarts }) => ({
      pendingRestarts: [...new Set([...pendingRestarts.filter((unit) => !owedNames.includes(unit)), ...due])],
      misnamedRestarts: [...new Set([...noted.filter((owner) => !corrected.includes(owner)), ...owing])],
    }));
  }
  return [{ action: "note", target: "*", detail: "the restarts that are owed", quiet: true, apply }];
}
