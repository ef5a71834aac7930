import type { Firewall, FirewallRule } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import type { Listener } from "./listeners.js";

export type Rules = Readonly<Record<string, FirewallRule>>;

/** The names of the rules that a Kubernetes node gets unasked start with this. */
export const NODE_RULE_PREFIX = "kubernetes.";
export const SSH_RULE = `${NODE_RULE_PREFIX}ssh`;

export const isSshd = ({ protocol, program }: Listener): boolean =>
  protocol === "tcp" && /^(sshd|dropbear)/.test(program);

export function opens(rules: Rules, { protocol, port }: Listener): boolean {
  return Object.values(rules).some(
    (rule) => rule.protocol === protocol && rule.ports.some(({ first, last }) => first <= port && port <= last),
  );
}

/**
 * Nobody has said where a node's sshd listens, so its rule covers each port that one has been seen on. It leaves out
 * those that users have a rule for, which may well be narrower.
 */
export function withSshPorts(firewall: Firewall, confirmed: Rules = {}, listeners: readonly Listener[]): Firewall {
  const { [SSH_RULE]: rule, ...allow } = firewall.allow;
  if (rule === undefined) return firewall;
  // A range that only happens to hold the port says nothing about who may log in.
  const named = Object.values(allow).flatMap(({ protocol, ports }) =>
    ports.flatMap(({ first, last }) => (protocol === "tcp" && first === last ? first : [])),
  );
  const known = [...rule.ports, ...(entryOf(confirmed, SSH_RULE)?.ports ?? [])].map(({ first }) => first);
  const ports = [...new Set([...known, ...listeners.filter(isSshd).map(({ port }) => port)])]
    .filter((port) => !firewall.closeSsh && !named.includes(port))
    .sort((a, b) => a - b)
    .map((port) => ({ first: port, last: port }));
  return { ...firewall, allow: ports.length > 0 ? { ...allow, [SSH_RULE]: { ...rule, ports } } : allow };
}
