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

/**
 * Gives machines their zones. Its keys are distribution groups, so that machines that are created together cannot all
 * pick the same emptiest zone.
 */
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
    // If the provider's zones are stale, this key is woken again once they have been read.
    if (!offers.ensureFresh(keyOf(provider.metadata))) return;
    // A machine that takes over volumes goes to their zone. The others are spread around it afterwards.
    if (waiting.some((machine) => volumes.zoneOf(machine) || volumes.inheritanceOf(machine).length > 0)) return;

    // A machine that is in no group is spread against all other machines of its provider.
    const group = first.spec.distributionGroup === "" ? [...waiting, ...placedAt(providerKeyOf(first))] : groupOf(key);
    const placed = placeGroup(group, provider.status.zones, subnetsIn(first.metadata.project));
    await term.commit({ writes: [...placed].map(([machine, zone]) => updateStatus(kinds.machine, machine, { zone })) });
  }

  const controller = new Controller({ name: "placement", log, reconcile });
  const wakeAt = (providerKey: string): void => {
    for (const machine of waitingAt(providerKey)) controller.wake(spreadKey(machine));
  };
  cache.onChange(kinds.machine, (machine, before) => {
    // A machine that has just followed its volumes to a zone may have been holding up the rest of its group.
    const mayUnblockGroup = before !== undefined && needsZone(before) && hasResources(machine);
    if (needsZone(machine) || mayUnblockGroup) controller.wake(spreadKey(machine));
  });
  cache.onChange(kinds.volume, (volume) => {
    for (const machine of volumes.heirsTo(volume)) controller.wake(spreadKey(machine));
  });
  cache.onChange(kinds.provider, ({ metadata }) => wakeAt(keyOf(metadata)));
  cache.onChange(kinds.subnet, (subnet) => wakeAt(providerKeyOf(subnet)));
  offers.onDescribed(wakeAt);
  return controller;
}
