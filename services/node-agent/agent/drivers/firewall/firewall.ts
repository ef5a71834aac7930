import { type Firewall, FirewallState, type HostProfileSpec } from "../../../../../libs/api/index.js";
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
import type { ListeningPort } from "./listeners.js";
import { withCurrentMembers } from "./members.js";
import { opens, opensToAll, type RulesByName, whyNotClosed, withSeenPorts } from "./open-ports.js";
import type { PublishedPort } from "./published-ports.js";
import { describeRule, NO_MEMBERS, renderRuleset, rulesIn, TABLE } from "./ruleset.js";

/**
 * The unit that loads the confirmed rules at boot. It runs after nftables.service, which may flush every table. Red
 * Hat's nftables.service starts after sysinit.target, so this unit must not come before that target: systemd would
 * break the cycle by dropping one of the two. It has no stop action, because rules go only when a profile asks for
 * that.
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

function diffRules(before: RulesByName, after: RulesByName): PlannedChange[] {
  const changes: PlannedChange[] = [];
  for (const [name, rule] of sortedEntries(after)) {
    const earlier = entryOf(before, name);
    const detail = describeRule(rule);
    if (earlier === undefined || describeRule(earlier) !== detail)
      changes.push({ action: "allow", target: name, detail });
  }
  for (const [name, rule] of sortedEntries(before)) {
    if (!Object.hasOwn(after, name)) changes.push({ action: "close", target: name, detail: describeRule(rule) });
  }
  return changes;
}

/** Identifies a firewall's rules, whatever addresses its members have. */
function policyOf(firewall: Firewall): string {
  return sha256(renderRuleset(firewall, NO_MEMBERS));
}

/** Returns the listeners that new rules would cut off. `before` is undefined while the host lets everything in. */
function findCutOffListeners(
  listeners: readonly ListeningPort[],
  before: RulesByName | undefined,
  after: RulesByName,
  published: readonly PublishedPort[],
): ListeningPort[] {
  const isPublished = ({ protocol, port }: ListeningPort): boolean =>
    published.some((range) => range.protocol === protocol && range.first <= port && port <= range.last);
  const reachable = listeners.filter((listener) => before === undefined || opens(before, listener));
  return reachable.filter((listener) => !opens(after, listener) && !isPublished(listener));
}

/** Describes a change of policy for a plan. The result is never empty. */
function describePolicyChange(
  before: RulesByName | undefined,
  firewall: Firewall,
  cutOff: readonly ListeningPort[],
  published: readonly PublishedPort[],
): PlannedChange[] {
  const changes = diffRules(before ?? {}, firewall.allow);
  for (const { protocol, port, program } of cutOff) {
    changes.push({ action: "close", target: `${protocol}/${port}`, detail: `${program || "a program"} listens on it` });
  }

  if (before === undefined) {
    const exception = published.length > 0 ? ", but for the ports that containers publish" : "";
    changes.push({ action: "close", target: "*", detail: `all other incoming traffic${exception}` });
  } else if (changes.length === 0) {
    changes.push({ action: "load", target: "settings", detail: `logDrops ${firewall.logDrops}` });
  }
  return changes;
}

const RULES_ARE_KEPT =
  "no profile declares a firewall any more, so its last rules stay; to remove them, declare firewall: {state: absent}";

/** Rules go to one host first, because wrong ones may shut a service's clients out. */
const waves = (state: HostProfileSpec): unknown => state.firewall;

/** All changes of the rules are made by one load. */
function planOneLoad(changes: readonly PlannedChange[], load: () => Promise<void>): DriverPlan {
  const apply = sharedAction(load);
  return { steps: changes.map((change) => ({ ...change, waves, apply })) };
}

function blockedBy(message: string): DriverPlan {
  return { steps: [], blocked: [{ target: TABLE, message }] };
}

function publishedPortWarnings(rules: RulesByName, published: readonly PublishedPort[]): string[] {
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

/**
 * Keeps oakum's nftables table at the declared rules. With `probeHub`, new rules are undone if they cut off the hub.
 */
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
    const before = confirmed?.policy ? confirmed.allow : undefined;

    // Finding listeners reads all of /proc, so it is done only for new rules.
    const isUnchanged = policyOf(withSeenPorts(declared, confirmed?.allow, [])) === confirmed?.policy;
    const listeners = isUnchanged ? [] : await filter.listeners();
    const firewall = withSeenPorts(declared, confirmed?.allow, listeners);
    const members = { clusterAddresses: goal.clusterAddresses, selectedAddresses: goal.selectedAddresses };
    const next = {
      allow: firewall.allow,
      members,
      script: renderRuleset(firewall, members),
      policy: policyOf(firewall),
    };

    // With the same policy, at most a selector has changed, which cannot cut off the hub.
    if (next.policy === confirmed?.policy)
      return planOneLoad(diffRules(confirmed.allow, next.allow), () => rules.load(next));
    if (next.policy === confirmed?.rejected) return blockedBy(REJECTED);

    const cutOff = findCutOffListeners(listeners, before, firewall.allow, published);
    const refusal = whyNotClosed(cutOff, firewall);
    if (refusal) return blockedBy(refusal);

    const changes = describePolicyChange(before, firewall, cutOff, published);
    return planOneLoad(changes, () => (probeHub ? rules.tryOut(next, probeHub) : rules.load(next)));
  }

  /** The kernel normalises what it is given, so its listing is compared with its own earlier one. */
  function driftSteps(confirmed: FirewallNotes | undefined, listing: string | undefined): Step[] {
    if (confirmed === undefined || sha256(listing ?? "") === confirmed.listing) return [];
    const detail = listing === undefined ? "the table is gone" : "the table was edited";
    return [{ action: "load", target: TABLE, detail, apply: () => rules.load(confirmed) }];
  }

  async function findWarnings(
    declared: Firewall | undefined,
    confirmed: FirewallNotes | undefined,
    published: readonly PublishedPort[],
  ): Promise<string[]> {
    const warnings = declared ? [] : [RULES_ARE_KEPT];
    warnings.push(...(await filter.competingFirewalls()));
    warnings.push(...publishedPortWarnings(declared?.allow ?? confirmed?.allow ?? {}, published));
    if (!services.available()) warnings.push(`without systemd, nothing loads ${CONFIRMED_PATH} at boot`);
    return warnings;
  }

  /** Returns the steps that keep the files with which a boot loads the script, or that remove them. */
  async function bootSteps(script: string | undefined): Promise<Step[]> {
    const steps = [
      ...(await ownFileSteps(system, "firewall-rules", script ? [{ path: CONFIRMED_PATH, content: script }] : [])),
      ...(await unitFileSteps(system, "firewall-unit", script ? BOOT_UNIT : [])),
    ];
    return steps.map((step) => ({ ...step, quiet: true }));
  }

  /**
   * Deleting a profile, or a slip in its selector, must not open a host. So the rules go only when that is asked for.
   */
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
      const steps = [
        ...(await bootSteps(confirmed?.script)),
        ...driftSteps(confirmed, listing),
        ...memberSteps(confirmed, goal),
      ];
      const observed = { firewallRules: rulesIn(listing ?? "") };
      const removal = confirmed && removalStep(confirmed, goal);
      if (removal) return { steps: [...steps, removal], observed };

      const published = await filter.publishedPorts();
      const edit: DriverPlan = declared ? await planEdit(declared, goal, published) : { steps: [] };
      const warnings = await findWarnings(declared, confirmed, published);
      return { ...edit, steps: [...steps, ...edit.steps], warnings, observed };
    },
  };
}
