import { type Firewall, FirewallRule, type PortRange } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { NODE_RULE_PREFIX, SSH_RULE } from "../../../shared/firewall-rules.js";
import type { ListeningPort } from "./listeners.js";
import type { PublishedPort } from "./published-ports.js";
import { isFromAnywhere } from "./ruleset.js";

export type RulesByName = Readonly<Record<string, FirewallRule>>;

const SERVER_RULE = `${NODE_RULE_PREFIX}oakum`;

function isOakumServer({ protocol, program }: ListeningPort): boolean {
  return protocol === "tcp" && program === "oakum";
}

function isSshd({ protocol, program }: ListeningPort): boolean {
  return protocol === "tcp" && /^(sshd|dropbear)/.test(program);
}

/** Whether any rule lets some address connect to the port. */
export function opens(rules: RulesByName, { protocol, port }: ListeningPort): boolean {
  return Object.values(rules).some(
    (rule) => rule.protocol === protocol && rule.ports.some(({ first, last }) => first <= port && port <= last),
  );
}

/** Whether every address may connect to all of the ports. */
export function opensToAll(rules: RulesByName, { protocol, first, last }: PublishedPort): boolean {
  return Object.values(rules).some(
    (rule) =>
      rule.protocol === protocol &&
      isFromAnywhere(rule) &&
      rule.ports.some((range) => range.first <= first && last <= range.last),
  );
}

/**
 * Completes a node's automatic rules. No profile says where its sshd listens, or whether oakum's server runs on it, so
 * their rules cover each port on which they have been seen. A port for which a user has a rule is left out, because
 * that rule may well be narrower.
 */
export function withSeenPorts(
  firewall: Firewall,
  confirmed: RulesByName = {},
  listeners: readonly ListeningPort[],
): Firewall {
  const { [SSH_RULE]: sshRule, ...others } = firewall.allow;
  if (sshRule === undefined) return firewall;

  // A range that only happens to hold the port says nothing about who may connect.
  const named = Object.values(others).flatMap(({ protocol, ports }) =>
    ports.flatMap(({ first, last }) => (protocol === "tcp" && first === last ? first : [])),
  );
  const allow = { ...others };

  function addRule(name: string, declared: readonly PortRange[], seen: readonly ListeningPort[]): void {
    const known = [...declared, ...(entryOf(confirmed, name)?.ports ?? [])].map(({ first }) => first);
    const ports = [...new Set([...known, ...seen.map(({ port }) => port)])]
      .filter((port) => !named.includes(port))
      .sort((a, b) => a - b)
      .map((port) => ({ first: port, last: port }));
    if (ports.length > 0) allow[name] = FirewallRule.fromPartial({ protocol: "tcp", ports });
  }

  if (!firewall.closeSsh) addRule(SSH_RULE, sshRule.ports, listeners.filter(isSshd));
  addRule(SERVER_RULE, [], listeners.filter(isOakumServer));
  return { ...firewall, allow };
}

/** Says why rules must not close these ports, if they must not. */
export function whyNotClosed(closing: readonly ListeningPort[], { closeSsh }: Firewall): string | undefined {
  const portsOf = (listeners: readonly ListeningPort[]): string => listeners.map(({ port }) => port).join(", ");
  const ssh = closing.filter(isSshd);
  if (ssh.length > 0 && !closeSsh) {
    return `the rules would close port ${portsOf(ssh)}, on which sshd listens; allow it, or set firewall.closeSsh`;
  }

  // Testing the new rules cannot show this, because the agent beside the server reaches it over loopback.
  const server = closing.filter(isOakumServer);
  if (server.length === 0) return undefined;
  return (
    `the rules would close port ${portsOf(server)}, on which oakum's server listens, to all other hosts and clients; ` +
    "allow it, if only from some addresses"
  );
}
