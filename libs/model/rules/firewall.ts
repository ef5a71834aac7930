import { isIP } from "node:net";
import { type Firewall, type FirewallRule, FirewallState } from "../../api/index.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { PROTOCOL_NUMBERS, PROTOCOLS_WITH_PORTS } from "../profile/protocols.js";
import { checkLabels } from "./metadata.js";

function admitProtocol(given: string, field: Field): string {
  if (!/^[1-9]\d{0,2}$/.test(given) || Number(given) > 254) return field.choose(given, [...PROTOCOL_NUMBERS.keys()]);
  return [...PROTOCOL_NUMBERS].find(([, number]) => number === Number(given))?.[0] ?? given;
}

export function isSource(text: string): boolean {
  const [address = "", prefix, ...rest] = text.split("/");
  const family = address.includes("%") ? 0 : isIP(address);
  if (family === 0 || rest.length > 0) return false;
  return prefix === undefined || (/^(0|[1-9]\d*)$/.test(prefix) && Number(prefix) <= (family === 4 ? 32 : 128));
}

function admitRule(rule: FirewallRule, field: Field): void {
  rule.protocol = admitProtocol(rule.protocol || "tcp", field.at("protocol"));
  if (PROTOCOLS_WITH_PORTS.includes(rule.protocol)) {
    if (rule.ports.length === 0) field.at("ports").report("needs at least one port or range, such as 80 or 8000-8080");
  } else if (rule.ports.length > 0 && (PROTOCOL_NUMBERS.has(rule.protocol) || /^\d+$/.test(rule.protocol))) {
    field.at("ports").report(`the protocol ${rule.protocol} has no ports; remove this`);
  }
  checkLabels(rule.fromSelector?.matchLabels ?? {}, field.at("fromSelector", "matchLabels"));
  for (const [position, range] of rule.ports.entries()) {
    range.last ||= range.first;
    const { first, last } = range;
    if (first < 1 || Math.max(first, last) > 65535) field.at("ports", position).report("ports run from 1 to 65535");
    else if (first > last) field.at("ports", position).report(`the range runs backwards; write ${last}-${first}`);
  }
  rule.from = rule.from.map((source, position) => {
    if (!isSource(source)) {
      field.at("from", position).report(`${quote(source)} is not an address or network, such as 192.0.2.0/24`);
    }
    return source.toLowerCase();
  });
}

export function admitFirewall(firewall: Firewall, field: Field): void {
  // The default is not written in, so that a profile from before this field is unchanged when it is applied again.
  const state = field.at("state").enumValue(firewall.state, FirewallState, FirewallState.PRESENT);
  const hasSettings = Object.keys(firewall.allow).length > 0 || firewall.closeSsh || firewall.logDrops;
  if (state === FirewallState.ABSENT && hasSettings) {
    field.report("an absent firewall has no allow, closeSsh or logDrops; remove them");
  }
  for (const [name, rule] of Object.entries(firewall.allow)) {
    if (!/^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/.test(name)) {
      field.at("allow", name).report("a rule's name is up to 63 letters, digits, dots, dashes and underscores");
    }
    admitRule(rule, field.at("allow", name));
  }
}
