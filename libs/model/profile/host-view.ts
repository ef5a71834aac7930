// What templates and conditions see of a host. It has only what seldom changes, because each change rewrites files.
import { isIPv4 } from "node:net";
import type { Host, HostFacts, Machine } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import type { Labels } from "../../api/labels.js";
import { isAddress } from "../../base/networks.js";

/** In a plan, this stands for what a host that does not exist yet will report. */
export const UNKNOWN = "(unknown)";

/** A host as others see it. An agent chooses only its addresses, which are checked, so it cannot write their files. */
export type PeerView = Readonly<{ name: string; labels: Labels; address?: string; addresses: readonly string[] }>;

export type HostView = PeerView & Readonly<{ facts?: Readonly<Record<string, unknown>> }>;

/** The address of a host that a profile is checked against, if that has none. */
export const SAMPLE_ADDRESS = { address: "192.0.2.1", addresses: ["192.0.2.1"] };

/** The facts of the host that a profile is checked against while it reaches no real one. All facts are listed here. */
export const SAMPLE_FACTS = {
  hostname: "example",
  architecture: "amd64",
  osFamily: "debian",
  osId: "debian",
  osVersion: "12",
  osCodename: "bookworm",
  cpus: 2,
  memoryMib: 4_096,
} satisfies Partial<HostFacts>;

const FACT_NAMES = Object.keys(SAMPLE_FACTS) as (keyof typeof SAMPLE_FACTS)[];

/** IPv4 comes first. Floating addresses come and go, so they count only on a host that has no others. */
function stableAddressesOf(facts: HostFacts | undefined, machine: Whole<Machine> | undefined): string[] {
  // A simulated agent has no network, so only its provider knows its address.
  const reported = facts?.simulated ? machine?.status.addresses : facts?.addresses;
  const all = (reported ?? []).filter(isAddress);
  const fixed = all.filter((address) => !facts?.singleAddresses.includes(address));
  const addresses = fixed.length > 0 ? fixed : all;
  return [...addresses.filter(isIPv4), ...addresses.filter((address) => !isIPv4(address))];
}

export function peerViewOf({ metadata: { name, labels }, status }: Whole<Host>, machine?: Whole<Machine>): PeerView {
  const addresses = stableAddressesOf(status.facts, machine);
  const [address] = addresses;
  return address === undefined ? { name, labels, addresses } : { name, labels, address, addresses };
}

export function hostViewOf(host: Whole<Host>, machine?: Whole<Machine>): HostView {
  const reported = FACT_NAMES.map((name) => [name, host.status.facts?.[name]] as const);
  return {
    ...peerViewOf(host, machine),
    facts: Object.fromEntries(reported.filter(([, value]) => value !== undefined)),
  };
}

/** Describes a host that a plan would make. */
export function unreportedViewOf({ metadata: { name, labels } }: Whole<Host>): HostView {
  return { name, labels, address: UNKNOWN, addresses: [UNKNOWN] };
}
