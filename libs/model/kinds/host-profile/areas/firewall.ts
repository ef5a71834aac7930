import { type Firewall, type FirewallRule, FirewallState } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { PROTOCOL_NUMBERS, PROTOCOLS_WITH_PORTS } from "../../../profile/protocols.js";
import { isSource } from "../../../rules/firewall.js";
import { checkLabels } from "../../../rules/metadata.js";
import { type AreaRules, type MergeResult, mergeEntries, mergeSetting, type OwnedValue } from "../area-rules.js";

const RULE_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;
const MAX_PROTOCOL_NUMBER = 254;
const MAX_PORT = 65_535;

/** A protocol is given by name or by number, and is stored by name if it has one. */
function admitProtocol(given: string, field: Field): string {
  const isNumber = /^[1-9]\d{0,2}$/.test(given) && Number(given) <= MAX_PROTOCOL_NUMBER;
  if (!isNumber) return field.choose(given, [...PROTOCOL_NUMBERS.keys()]);

  const [name] = [...PROTOCOL_NUMBERS].find(([, number]) => number === Number(given)) ?? [];
  return name ?? given;
}

function checkPortsSuitProtocol({ protocol, ports }: FirewallRule, field: Field): void {
  const isValidProtocol = PROTOCOL_NUMBERS.has(protocol) || /^\d+$/.test(protocol);
  if (PROTOCOLS_WITH_PORTS.includes(protocol)) {
    if (ports.length === 0) field.report("needs at least one port or range, such as 80 or 8000-8080");
  } else if (ports.length > 0 && isValidProtocol) {
    field.report(`the protocol ${protocol} has no ports; remove this`);
  }
}

function admitRule(rule: FirewallRule, field: Field): void {
  rule.protocol = admitProtocol(rule.protocol || "tcp", field.at("protocol"));
  checkPortsSuitProtocol(rule, field.at("ports"));
  checkLabels(rule.fromSelector?.matchLabels ?? {}, field.at("fromSelector", "matchLabels"));

  for (const [position, range] of rule.ports.entries()) {
    range.last ||= range.first;
    const { first, last } = range;
    if (first < 1 || Math.max(first, last) > MAX_PORT) field.at("ports", position).report("ports run from 1 to 65535");
    else if (first > last) field.at("ports", position).report(`the range runs backwards; write ${last}-${first}`);
  }

  for (const [position, source] of rule.from.entries()) {
    if (isSource(source)) continue;
    field.at("from", position).report(`${quote(source)} is not an address or network, such as 192.0.2.0/24`);
  }
  rule.from = rule.from.map((source) => source.toLowerCase());
}

function admitFirewall(firewall: Firewall | undefined, field: Field): Firewall | undefined {
  if (firewall === undefined) return undefined;

  // The default is not stored, so that a profile from before this field existed is unchanged when it is applied again.
  const state = field.at("state").enumValue(firewall.state, FirewallState, FirewallState.PRESENT);
  const hasSettings = Object.keys(firewall.allow).length > 0 || firewall.closeSsh || firewall.logDrops;
  if (state === FirewallState.ABSENT && hasSettings) {
    field.report("an absent firewall has no allow, closeSsh or logDrops; remove them");
  }

  for (const [name, rule] of Object.entries(firewall.allow)) {
    if (!RULE_NAME.test(name)) {
      field.at("allow", name).report("a rule's name is up to 63 letters, digits, dots, dashes and underscores");
    }
    admitRule(rule, field.at("allow", name));
  }
  return firewall;
}

/**
 * The rules add up, a switch is on if any profile turns it on, and all have to agree on whether there is a firewall.
 */
function mergeFirewalls(declarations: readonly OwnedValue<Firewall | undefined>[]): MergeResult<Firewall | undefined> {
  const firewalls = declarations.flatMap(({ value, ...source }) => (value ? [{ source, firewall: value }] : []));
  if (firewalls.length === 0) return { value: undefined, conflicts: [] };

  const mergeAbsence = mergeSetting<boolean | undefined>("firewall.state", undefined);
  const isAbsent = mergeAbsence(
    firewalls.map(({ source, firewall }) => ({ ...source, value: firewall.state === FirewallState.ABSENT })),
  );
  const mergeRules = mergeEntries<FirewallRule>("firewall rule");
  const rules = mergeRules(firewalls.map(({ source, firewall }) => ({ ...source, value: firewall.allow })));

  return {
    value: {
      state: isAbsent.value ? FirewallState.ABSENT : FirewallState.UNSPECIFIED,
      // A profile that removes the firewall may have overridden others that have rules.
      allow: isAbsent.value ? {} : rules.value,
      closeSsh: firewalls.some(({ firewall }) => firewall.closeSsh),
      logDrops: firewalls.some(({ firewall }) => firewall.logDrops),
    },
    conflicts: [...isAbsent.conflicts, ...rules.conflicts],
  };
}

export const firewallRules: AreaRules<Firewall | undefined> = {
  admit: admitFirewall,
  merge: mergeFirewalls,
};
