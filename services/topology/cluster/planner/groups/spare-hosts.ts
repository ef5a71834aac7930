// Chooses the existing hosts that a group borrows.
import type { Host, MachineSpec } from "../../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../../libs/api/kinds.js";
import { compareText, groupBy, sortedByName, sortedEntries } from "../../../../../libs/base/order.js";
import { count, listSome } from "../../../../../libs/base/text.js";
import { isSpare, suits, zoneIn } from "../../../../../libs/model/machine/spare-hosts.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { type Decision, NOTHING, wait } from "../steps/decision.js";

/** Each host comes from the zone in which the group has the fewest machines by then. Among equals, names decide. */
function spreadOverZones(group: GroupFacts, spare: readonly Whole<Host>[]): string[] {
  const staying = group.members.filter((member) => !member.isLeaving && !group.outdated.has(member));
  const stayingByZone = groupBy(staying, ({ zone }) => zone);
  const spareByZone = groupBy(sortedByName(spare), ({ metadata }) => zoneIn(metadata.labels));
  const ranked = [...spareByZone].flatMap(([zone, hosts]) => {
    const present = stayingByZone.get(zone)?.length ?? 0;
    return hosts.map(({ metadata: { name } }, position) => ({ name, aheadInZone: present + position }));
  });
  ranked.sort((a, b) => a.aheadInZone - b.aheadInZone || compareText(a.name, b.name));
  return ranked.map(({ name }) => name);
}

function waitForHosts(
  facts: Facts,
  group: GroupFacts,
  template: MachineSpec,
  { missing, unfit }: Readonly<{ missing: number; unfit: readonly Whole<Host>[] }>,
): Decision {
  const labels = sortedEntries(template.hostSelector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  const withLabels = labels.length > 0 ? ` with ${labels.join(",")}` : "";
  const unfitNames = sortedByName(unfit).map(({ metadata }) => metadata.name);
  const passedOver = unfit.length > 0 ? `; unreachable, held or a node already: ${listSome(unfitNames)}` : "";
  const message = `${group.name} needs ${count(missing, "more host")}${withLabels}, and none is spare${passedOver}`;

  const remedy = group.outdated.size > 0 ? "enrol one, or set strategy.maxSurge to 0" : "enrol one, or lower replicas";
  const provider = { kind: kinds.provider.name, project: facts.reference.project, name: template.provider, uid: "" };
  return wait(facts.reference, "NoSpareHost", message, { remedy, causes: [provider] });
}

/** If there are fewer spare hosts than `amount`, `shortage` holds the wait that says so. */
export function chooseSpareHosts(
  facts: Facts,
  group: GroupFacts,
  template: MachineSpec,
  { amount, isFree }: Readonly<{ amount: number; isFree(name: string): boolean }>,
): Readonly<{ names: string[]; shortage: Decision }> {
  const matching = facts.snapshot
    .unusedHosts()
    .filter(({ metadata }) => suits(template, metadata.labels) && isFree(metadata.name));
  const names = spreadOverZones(group, matching.filter(isSpare)).slice(0, amount);
  if (names.length === amount) return { names, shortage: NOTHING };
  const unfit = matching.filter((host) => !isSpare(host));
  return { names, shortage: waitForHosts(facts, group, template, { missing: amount - names.length, unfit }) };
}
