import type { Verdict } from "../../../libs/api/conditions.js";
import { conditionOf, HELD, MEMBER } from "../../../libs/api/conditions.js";
import type { Host, Ingress, IngressMachine, IngressStatus, Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { isSameFamily } from "../../../libs/base/networks.js";

export type IngressFacts = Readonly<{
  /** The machines of the cluster. */
  machines: readonly Whole<Machine>[];
  hostOf(machine: Whole<Machine>): Whole<Host> | undefined;
  provider: Whole<Provider> | undefined;
  now: Date;
}>;

/** How one ingress stands, whether its provider runs it or the cluster's own hosts do. */
export type IngressState = Readonly<{
  status: Pick<IngressStatus, "address" | "balancers" | "holders" | "revision">;
  ready: Verdict;
  /** Whether the ingress sends connections to this member. */
  sendsTo(member: IngressMachine): boolean;
  /** Whether the machine may still have connections or hold the address, and so must not be taken away yet. */
  dependsOn(machine: IngressMachine): boolean;
  /** The names of the balancers that are not working. */
  idleBalancers: string[];
}>;

const OUT_OF_SERVICE: readonly string[] = ["Leaving", "Upgrading", "Maintenance", HELD] satisfies Reason[];

export function isLeaving(machine: Whole<Machine>): boolean {
  const membership = conditionOf(machine, MEMBER)?.reason ?? "";
  return machine.metadata.deletingSince !== undefined || OUT_OF_SERVICE.includes(membership);
}

/**
 * A machine is in service from the time that it is first ready. Whether it answers now is left to the balancer's health
 * check, which also works while oakum is away.
 */
export function isInService(machine: Whole<Machine>): boolean {
  return machine.status.firstReadyAt !== undefined && !isLeaving(machine);
}

/**
 * Returns a machine as an ingress sees it. It prefers an address in the ingress's family, other than the ingress's own.
 */
export function ingressMachineOf(
  ingress: Pick<Ingress, "address">,
  { metadata, status: { addresses } }: Whole<Machine>,
): IngressMachine {
  const preferred = addresses.find((address) => address !== ingress.address && isSameFamily(address, ingress.address));
  return { name: metadata.name, address: preferred ?? addresses[0] ?? "", active: false };
}

export function namesOf(machines: readonly Readonly<{ name: string }>[]): string[] {
  return machines.map(({ name }) => name);
}
