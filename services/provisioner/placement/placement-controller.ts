import { keyOf, kinds } from "../../../libs/api/kinds.js";
import { Controller } from "../../../libs/controller/controller.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { updateStatus } from "../../../libs/store/writes.js";
import { placeGroup, spreadKey } from "./place.js";

/** Keyed by distribution group, so that machines created together cannot all pick the same emptiest zone. */
export function placementController(term: Term): Controller {
  const { cache, log } = term;
  const groupOf = cache.index(kinds.machine, (machine) => [spreadKey(machine)]);

  async function reconcile(key: string): Promise<undefined> {
    const group = groupOf(key);
    const [first] = group;
    const provider = first && cache.get(kinds.provider, keyOf({ ...first.metadata, name: first.spec.provider }));
    const placed = placeGroup(group, provider?.spec.zones ?? []);
    await term.commit({ writes: [...placed].map(([machine, zone]) => updateStatus(kinds.machine, machine, { zone })) });
  }

  const controller = new Controller({ name: "placement", log, reconcile });
  cache.onChange(kinds.machine, (machine) => {
    if (machine.status.zone === "" && machine.status.instanceId === "") controller.wake(spreadKey(machine));
  });
  cache.onChange(kinds.provider, () => {
    for (const machine of cache.all(kinds.machine)) if (machine.status.zone === "") controller.wake(spreadKey(machine));
  });
  return controller;
}
