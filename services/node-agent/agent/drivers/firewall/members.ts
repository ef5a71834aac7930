import { deepEqual } from "fast-equals";
import { Firewall } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { usesCluster } from "../../../shared/firewall-rules.js";
import type { Goal } from "../driver.js";
import type { FirewallNotes, Members } from "../host/notes.js";
import { logsDrops, renderRuleset } from "./ruleset.js";

/**
 * Returns the confirmed rules with the current members, for the time in which other rules wait for their permit or are
 * refused. The goal has addresses only for the declared rules, so a confirmed rule that has been edited or removed
 * keeps the addresses that it has. The result is undefined if those are not known.
 */
export function withCurrentMembers(confirmed: FirewallNotes, goal: Goal): FirewallNotes | undefined {
  const declared = goal.state.firewall;
  const firewall = Firewall.fromPartial({ allow: confirmed.allow, logDrops: logsDrops(confirmed.script) });

  const followsCluster = usesCluster(declared) || !usesCluster(firewall);
  const clusterAddresses = followsCluster ? goal.clusterAddresses : confirmed.members?.clusterAddresses;
  if (clusterAddresses === undefined) return undefined;

  const selectedAddresses: Members["selectedAddresses"] = {};
  for (const [name, { fromSelector }] of Object.entries(firewall.allow)) {
    if (fromSelector === undefined) continue;
    const isUnedited = deepEqual(entryOf(declared?.allow ?? {}, name)?.fromSelector, fromSelector);
    const source = isUnedited ? goal : confirmed.members;
    if (source === undefined) return undefined;
    selectedAddresses[name] = entryOf(source.selectedAddresses, name) ?? { items: [] };
  }

  const members = { clusterAddresses, selectedAddresses };
  return { ...confirmed, members, script: renderRuleset(firewall, members) };
}
