import { isReady } from "../../../libs/api/conditions.js";
import { keyOf, kinds } from "../../../libs/api/kinds.js";
import { Controller } from "../../../libs/controller/controller.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { updateStatus } from "../../../libs/store/writes.js";
import { providerKeyOf } from "../edits/edit.js";
import { hasResources } from "../graph/plan-resources.js";
import type { Offers } from "../providers/provider-controller.js";
import { VolumeIndex } from "../volumes/volume-index.js";
import { needsZone, placeGroup, spreadKey } from "./place.js";

/** Keyed by distribution group, so that machines created together cannot all pick the same emptiest zone. */
export function placementController(term: Term, offers: Offers): Controller {
  const { cache, log } = term;
  const groupOf = cache.index(kinds.machine, (machine) => [spreadKey(machine)]);
  const placedAt = cache.index(kinds.machine, (machine) => (machine.status.zone ? [providerKeyOf(machine)] : []));
  const waitingAt = cache.index(kinds.machine, (machine) => (needsZone(machine) ? [providerKeyOf(machine)] : []));
  const subnetsIn = cache.index(kinds.subnet, byProject);
  const volumes = new VolumeIndex(cache);

  async function reconcile(key: string): Promise<undefined> {
    const waiting = groupOf(key).filter(needsZone);
    const [first] = waiting;
    const provider = first && cache.get(kinds.provider, providerKeyOf(first));
    if (!first || !provider || !isReady(provider) || provider.status.zones.length === 0) return;
    if (!offers.ensureFresh(keyOf(provider.metadata))) return;
    // Those that take over volumes go where these are, and the rest are spread around them afterwards.
    if (waiting.some((machine) => volumes.zoneOf(machine) || volumes.inheritanceOf(machine).length > 0)) return;
    // A machine that is in no group keeps away from all others.
    const group = first.spec.distributionGroup === "" ? [...waiting, ...placedAt(providerKeyOf(first))] : groupOf(key);
    const placed = placeGroup(group, provider.status.zones, subnetsIn(first.metadata.project));
    await term.commit({ writes: [...placed].map(([machine, zone]) => updateStatus(kinds.machine, machine, { zone })) });
  }

  const controller = new Controller({ name: "placement", log, reconcile });
  const wakeAt = (providerKey: string): void => {
    for (const machine of waitingAt(providerKey)) controller.wake(spreadKey(machine));
  };
  cache.onChange(kinds.machine, (machine, before) => {
    if (needsZone(machine) || (before && needsZone(before) && hasResources(machine)))
      controller.wake(spreadKey(machine));
  });
  cache.onChange(kinds.volume, (volume) => {
    for (const machine of volumes.heirsTo(volume)) controller.wake(spreadKey(machine));
  });
  cache.onChange(kinds.provider, ({ metadata }) => wakeAt(keyOf(metadata)));
  cache.onChange(kinds.subnet, ({ metadata, spec }) => wakeAt(keyOf({ ...metadata, name: spec.provider })));
  offers.onDescribed(wakeAt);
  return controller;
}
