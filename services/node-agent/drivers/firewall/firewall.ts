import { entryOf } from "../../../../libs/api/labels.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { count } from "../../../../libs/base/text.js";
import { type Driver, type DriverPlan, type Step, shared } from "../driver.js";
import type { Notes } from "../notes.js";
import { describeRule, REMOVE_TABLE, renderRuleset, TABLE, usesCluster } from "./ruleset.js";

export interface PacketFilter {
  /** Oakum's table as the kernel has it, or undefined if there is none. */
  listing(): Promise<string | undefined>;
  /** Applies the whole script or none of it. */
  load(script: string): Promise<void>;
}

type Line = Omit<Step, "apply">;

function diffRules(before: Readonly<Record<string, string>>, after: Readonly<Record<string, string>>): Line[] {
  const allowed = sortedEntries(after).filter(([name, detail]) => entryOf(before, name) !== detail);
  const closed = sortedEntries(before).filter(([name]) => entryOf(after, name) === undefined);
  return [
    ...allowed.map(([target, detail]) => ({ action: "allow", target, detail })),
    ...closed.map(([target, detail]) => ({ action: "close", target, detail })),
  ];
}

export function firewallDriver(filter: PacketFilter, notes: Notes): Driver {
  return {
    area: "firewall",
    async plan({ state: { firewall }, clusterAddresses }): Promise<DriverPlan> {
      const loaded = notes.values.firewall;
      if (firewall === undefined) {
        const apply = (): Promise<void> =>
          filter.load(REMOVE_TABLE).then(() => notes.change(() => ({ firewall: undefined })));
        return {
          steps: loaded ? [{ action: "remove", target: TABLE, detail: "no longer declared", apply }] : [],
          blocked: [],
        };
      }

      const script = renderRuleset(firewall, clusterAddresses);
      const rules = Object.fromEntries(
        Object.entries(firewall.allow).map(([name, rule]) => [name, describeRule(rule)]),
      );
      // The kernel normalises what it is given, so its listing is compared with its own earlier one.
      const listing = await filter.listing();
      const lines = diffRules(loaded?.rules ?? {}, rules);
      if (loaded === undefined) lines.push({ action: "close", target: "*", detail: "all other incoming traffic" });
      else if (listing === undefined || sha256(listing) !== loaded.listing) {
        lines.push({
          action: "load",
          target: TABLE,
          detail: listing === undefined ? "the table is gone" : "the table was edited",
        });
      } else if (lines.length === 0 && sha256(script) !== loaded.script) {
        const detail = usesCluster(firewall) ? `the cluster has ${count(clusterAddresses.length, "member")}` : "";
        lines.push({ action: "load", target: TABLE, detail });
      }

      const apply = shared(async () => {
        // Claimed first, so that a table loaded just before a crash is still removed once it is no longer declared.
        if (loaded === undefined) await notes.change(() => ({ firewall: { rules: {}, script: "", listing: "" } }));
        await filter.load(script);
        const result = { rules, script: sha256(script), listing: sha256((await filter.listing()) ?? "") };
        await notes.change(() => ({ firewall: result }));
      });
      return { steps: lines.map((line) => ({ ...line, apply })), blocked: [] };
    },
  };
}
