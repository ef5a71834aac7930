import {
  type Firewall,
  type FirewallRule,
  FirewallState,
  type HostProfileSpec,
} from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { formatPortRange } from "../../../../../libs/api/units.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import { NODE_RULE_PREFIX } from "../../../shared/firewall-rules.js";
import { type Driver, type DriverPlan, type Goal, type PlannedChange, type Step, sharedAction } from "../driver.js";
import { bootUnit, unitFileSteps } from "../host/boot-unit.js";
import type { HubProbe } from "../host/hub-probe.js";
import type { FirewallNotes } from "../host/notes.js";
import { ownFileSteps } from "../host/own-files.js";
import { CONFIRMED_PATH, ConfirmedRules, type FirewallSystem, REJECTED } from "./confirmed-rules.js";
import type { Listener } from "./listeners.js";
import { withCurrentMembers } from "./members.js";
import { opens, opensToAll, type Rules, whyNotClosed, withSeenPorts } from "./open-ports.js";
import type { PublishedPort } from "./published-ports.js";
import { describeRule, NO_MEMBERS, renderRuleset, rulesIn, TABLE } from "./ruleset.js";

/**
 * It follows nftables.service, which may flush every table. Red Hat's starts after sysinit.target, so this unit must
 * not come before that target: systemd would break the cycle by dropping one of the two.
 * It has no stop action, because rules go only when a profile asks for that.
 */
export const BOOT_UNIT = bootUnit(
  "oakum-firewall",
  `[Unit]
Description=Oakum's confirmed firewall rules
DefaultDependencies=no
After=local-fs.target nftables.service
Wants=network-pre.target
Before=network-pre.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft --file ${CONFIRMED_PATH}
`,
);

function diffRules(before: Rules, after: Rules): PlannedChange[] {
  const described = (rules: Rules, name: string): string | undefined => {
    const rule = entryOf(rules, name);
    return rule && describeRule(rule);
  };
  const line =
    (action: string) =>
    ([target, rule]: [string, FirewallRule]): PlannedChange => ({ action, target, detail: describeRule(rule) });
  return [
    ...sortedEntries(after)
      .filter(([name, rule]) => described(before, name) !== describeRule(rule))
      .map(line("allow")),
    ...sortedEntries(before)
      .filter(([name]) => described(after, name) === undefined)
      .map(line("close")),
  ];
}

const policyOf = (firewall: Firewall): string => sha256(renderRuleset(firewall, NO_MEMBERS));

const KEPT =
  "no profile declares a firewall any more, so its last rules stay; to remove them, declare firewall: {state: absent}";

/** Rules go to one host first, because wrong ones may shut a service's clients out. */
const waves = (state: HostProfileSpec): unknown => state.firewall;

function publishedPortWarnings(rules: Rules, published: readonly PublishedPort[]): string[] {
  const unfiltered = published.filter((range) => !opensToAll(rules, range));
  if (unfiltered.length === 0) return [];
  const ports = listSome(
    unfiltered.map((range) => `${range.protocol}/${formatPortRange(range)}`),
    10,
  );
  return [
    `the firewall does not filter what containers publish, so anyone can reach ${ports}; ` +
      "publish it on 127.0.0.1, or run the container in the host's network",
  ];
}

export function firewallDriver(system: FirewallSystem, probeHub: HubProbe | undefined): Driver {
  const { filter, notes, services } = system;
  const rules = new ConfirmedRules(system);

  /** Members come and go with neither a trial nor a permit: they only decide who may connect to this host. */
  function memberSteps(confirmed: FirewallNotes | undefined, goal: Goal): Step[] {
    const next = confirmed?.policy ? withCurrentMembers(confirmed, goal) : undefined;
    if (next === undefined || next.script === confirmed?.script) return [];
    return [{ action: "load", target: "members", detail: "they have changed", apply: () => rules.load(next) }];
  }

  async function planEdit(declared: Firewall, goal: Goal, published: readonly PublishedPort[]): Promise<DriverPlan> {
    const confirmed = notes.values.firewall;
    // Finding listeners reads all of /proc, so it is done only for new rules.
    const known = withSeenPorts(declared, confirmed?.allow, []);
    const listeners = policyOf(known) === confirmed?.policy ? [] : await filter.listeners();
    const firewall = withSeenPorts(declared, confirmed?.allow, listeners);
    const members = { clusterAddresses: goal.clusterAddresses, selectedAddresses: goal.selectedAddresses };
    const next = {
      allow: firewall.allow,
      members,
      script: renderRuleset(firewall, members),
      policy: policyOf(firewall),
    };
    const before = confirmed?.policy ? confirmed.allow : undefined;
    const lines = diffRules(before ?? {}, firewall.allow);
    if (next.policy === confirmed?.policy) {
      // At most a selector has changed, which cannot cut off the hub.
      const apply = sharedAction(() => rules.load(next));
      return { steps: lines.map((line) => ({ ...line, waves, apply })) };
    }
    if (next.policy === confirmed?.rejected) return { steps: [], blocked: [{ target: TABLE, message: REJECTED }] };

    const isPublished = ({ protocol, port }: Listener): boolean =>
      published.some((range) => range.protocol === protocol && range.first <= port && port <= range.last);
    const closing = listeners.filter(
      (listener) =>
        (before === undefined || opens(before, listener)) && !opens(firewall.allow, listener) && !isPublished(listener),
    );
    const refusal = whyNotClosed(closing, firewall);
    if (refusal) return { steps: [], blocked: [{ target: TABLE, message: refusal }] };

    for (const { protocol, port, program } of closing) {
      lines.push({ action: "close", target: `${protocol}/${port}`, detail: `${program || "a program"} listens on it` });
    }
    if (before === undefined) {
      const exception = published.length > 0 ? ", but for the ports that containers publish" : "";
      lines.push({ action: "close", target: "*", detail: `all other incoming traffic${exception}` });
    } else if (lines.length === 0) {
      lines.push({ action: "load", target: "settings", detail: `logDrops ${firewall.logDrops}` });
    }
    const apply = sharedAction(() => (probeHub ? rules.tryOut(next, probeHub) : rules.load(next)));
    return { steps: lines.map((line) => ({ ...line, waves, apply })) };
  }

  async function bootSteps(script: string | undefined): Promise<Step[]> {
    const steps = [
      ...(await ownFileSteps(system, "firewall-rules", script ? [{ path: CONFIRMED_PATH, content: script }] : [])),
      ...(await unitFileSteps(system, "firewall-unit", script ? BOOT_UNIT : [])),
    ];
    return steps.map((step) => ({ ...step, quiet: true }));
  }

  /** Deleting a profile, or a slip in its selector, must not open a host. So the rules go only when that is asked for. */
  function removalStep(confirmed: FirewallNotes, { state, returning, nodeNetwork }: Goal): Step | undefined {
    const step = { action: "remove", target: TABLE, apply: () => rules.remove() };
    if (state.firewall?.state === FirewallState.ABSENT) return { ...step, detail: "all ports are opened", waves };
    if (state.firewall !== undefined) return undefined;
    if (returning) return { ...step, detail: "the host is given back" };
    if (confirmed.policy === "") return { ...step, detail: "no rules were confirmed", quiet: true };
    const hadNodeRules = Object.keys(confirmed.allow).some((name) => name.startsWith(NODE_RULE_PREFIX));
    if (hadNodeRules && nodeNetwork) return { ...step, detail: "its cluster's class lists it as unmanaged", waves };
    return undefined;
  }

  return {
    area: "firewall",
    async plan(goal): Promise<DriverPlan> {
      const { firewall } = goal.state;
      const declared = firewall?.state === FirewallState.ABSENT ? undefined : firewall;
      const confirmed = notes.values.firewall;
      if (declared === undefined && confirmed === undefined) return { steps: await bootSteps(undefined) };

      const listing = await filter.listing();
      const steps = await bootSteps(confirmed?.script);
      // The kernel normalises what it is given, so its listing is compared with its own earlier one.
      if (confirmed && sha256(listing ?? "") !== confirmed.listing) {
        const detail = listing === undefined ? "the table is gone" : "the table was edited";
        steps.push({ action: "load", target: TABLE, detail, apply: () => rules.load(confirmed) });
      }
      steps.push(...memberSteps(confirmed, goal));
      const observed = { firewallRules: rulesIn(listing ?? "") };
      const removal = confirmed && removalStep(confirmed, goal);
      if (removal) return { steps: [...steps, removal], observed };

      const published = await filter.publishedPorts();
      const edit: DriverPlan = declared ? await planEdit(declared, goal, published) : { steps: [] };
      const warnings = [
        ...(declared ? [] : [KEPT]),
        ...(await filter.rivals()),
        ...publishedPortWarnings(declared?.allow ?? confirmed?.allow ?? {}, published),
      ];
      if (!services.available()) warnings.push(`without systemd, nothing loads ${CONFIRMED_PATH} at boot`);
      return { ...edit, steps: [...steps, ...edit.steps], warnings, observed };
    },
  };
}
