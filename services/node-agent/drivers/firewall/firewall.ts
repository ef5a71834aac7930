import type { Firewall, FirewallRule } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { type Driver, type DriverPlan, type Goal, type Line, type Step, shared } from "../driver.js";
import { ownFileSteps } from "../files/own-files.js";
import { bootUnit, unitFileSteps } from "../services/boot-unit.js";
import { CONFIRMED_PATH, ConfirmedRules, type FirewallSystem, type HubProbe, REJECTED } from "./confirmed-rules.js";
import type { Listener } from "./listeners.js";
import { isSshd, opens, type Rules, withSshPorts } from "./open-ports.js";
import { describeRule, NO_MEMBERS, renderRuleset, rulesIn, TABLE } from "./ruleset.js";

export interface PacketFilter {
  /** A table, by default the firewall's, as the kernel has it. Undefined if there is none. */
  listing(table?: string): Promise<string | undefined>;
  /** Applies the whole script or none of it. */
  load(script: string): Promise<void>;
  /** Has the file loaded after the delay, even if this process is dead by then. Resolves to what calls that off. */
  loadLater(path: string, delayMs: number): Promise<() => Promise<void>>;
  listeners(): Promise<Listener[]>;
  /** A warning for each other firewall that can overrule this one. */
  rivals(): Promise<string[]>;
}

/** It has no stop action: rules go only when no profile declares them. */
const BOOT_UNIT = bootUnit(
  "oakum-firewall",
  `[Unit]
Description=Oakum's confirmed firewall rules
DefaultDependencies=no
After=local-fs.target nftables.service
Wants=network-pre.target
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft --file ${CONFIRMED_PATH}
`,
);

function diffRules(before: Rules, after: Rules): Line[] {
  const described = (rules: Rules, name: string): string | undefined => {
    const rule = entryOf(rules, name);
    return rule && describeRule(rule);
  };
  const line =
    (action: string) =>
    ([target, rule]: [string, FirewallRule]): Line => ({ action, target, detail: describeRule(rule) });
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

export function firewallDriver(system: FirewallSystem, probeHub: HubProbe | undefined): Driver {
  const { filter, notes, services } = system;
  const rules = new ConfirmedRules(system);

  async function planChange(declared: Firewall, goal: Goal): Promise<DriverPlan> {
    const confirmed = notes.values.firewall;
    // Finding listeners reads all of /proc, so it is done only for new rules.
    const known = withSshPorts(declared, confirmed?.allow, []);
    const isSame = policyOf(known) === confirmed?.policy;
    const listeners = isSame ? [] : await filter.listeners();
    const firewall = withSshPorts(declared, confirmed?.allow, listeners);
    const script = renderRuleset(firewall, goal);
    const next = { allow: firewall.allow, script, policy: policyOf(firewall) };
    const before = confirmed?.policy ? confirmed.allow : undefined;
    const lines = diffRules(before ?? {}, firewall.allow);
    if (next.policy === confirmed?.policy) {
      // Members come and go without a trial: they only decide who may connect to this host.
      if (lines.length === 0 && script !== confirmed.script) {
        lines.push({ action: "load", target: "members", detail: "they have changed" });
      }
      const apply = shared(() => rules.load(next));
      return { steps: lines.map((line) => ({ ...line, apply })) };
    }
    if (next.policy === confirmed?.rejected) return { steps: [], blocked: [{ target: TABLE, message: REJECTED }] };

    const closing = listeners.filter(
      (listener) => (before === undefined || opens(before, listener)) && !opens(firewall.allow, listener),
    );
    const ssh = closing.filter(isSshd);
    if (ssh.length > 0 && !firewall.closeSsh) {
      const ports = ssh.map(({ port }) => port).join(", ");
      const message = `the rules would close port ${ports}, on which sshd listens; allow it, or set firewall.closeSsh`;
      return { steps: [], blocked: [{ target: TABLE, message }] };
    }
    for (const { protocol, port, program } of closing) {
      lines.push({ action: "close", target: `${protocol}/${port}`, detail: `${program || "a program"} listens on it` });
    }
    if (before === undefined) lines.push({ action: "close", target: "*", detail: "all other incoming traffic" });
    else if (lines.length === 0)
      lines.push({ action: "load", target: "settings", detail: `logDrops ${firewall.logDrops}` });
    const apply = shared(() => (probeHub ? rules.tryOut(next, probeHub) : rules.load(next)));
    return { steps: lines.map((line) => ({ ...line, apply })) };
  }

  async function bootSteps(script: string | undefined): Promise<Step[]> {
    const steps = [
      ...(await ownFileSteps(system, "firewall-rules", script ? [{ path: CONFIRMED_PATH, content: script }] : [])),
      ...(await unitFileSteps(system, "firewall-unit", script ? BOOT_UNIT : [])),
    ];
    return steps.map((step) => ({ ...step, quiet: true }));
  }

  return {
    area: "firewall",
    async plan(goal): Promise<DriverPlan> {
      const [{ firewall }, confirmed] = [goal.state, notes.values.firewall];
      if (firewall === undefined) {
        const remove = { action: "remove", target: TABLE, detail: "no longer declared", apply: () => rules.remove() };
        return { steps: [...(await bootSteps(undefined)), ...(confirmed ? [remove] : [])] };
      }

      const listing = await filter.listing();
      const steps = await bootSteps(confirmed?.script);
      // The kernel normalises what it is given, so its listing is compared with its own earlier one.
      if (confirmed && sha256(listing ?? "") !== confirmed.listing) {
        const detail = listing === undefined ? "the table is gone" : "the table was edited";
        steps.push({ action: "load", target: TABLE, detail, apply: () => rules.load(confirmed) });
      }
      const change = await planChange(firewall, goal);
      const warnings = await filter.rivals();
      if (!services.available()) warnings.push(`without systemd, nothing loads ${CONFIRMED_PATH} at boot`);
      return {
        ...change,
        steps: [...steps, ...change.steps],
        warnings,
        observed: { firewallRules: rulesIn(listing ?? "") },
      };
    },
  };
}
